//! `vwci completions`: a script that teaches a shell the commands and flags.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;
use serde_json::json;
use vwci_train::Recipe;

use crate::global::Global;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  vwci completions bash >> ~/.bash_completion
  vwci completions zsh > ~/.zfunc/_vwci          # a folder in your $fpath
  vwci completions fish > ~/.config/fish/completions/vwci.fish
  vwci completions powershell >> $PROFILE";

const CALIBRATORS: &str = "temperature vector matrix isotonic histogram platt beta structured auto";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to write for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(Args { shell }: Args, cli: Command, global: &Global) -> Result<()> {
    // Straight to stdout, a closed pipe would be a panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_choices(cli), "vwci", &mut script);
    let script = String::from_utf8(script)?;
    if global.json {
        return output::json(&json!({"shell": shell.to_string(), "script": script}));
    }
    output::text(script)
}

fn with_choices(cli: Command) -> Command {
    // The libraries parse these values, so clap knows none of them.
    let offer =
        |arg: Arg, words: Vec<&'static str>| arg.value_parser(PossibleValuesParser::new(words));
    let of_recipes = |command: Command| {
        command.mut_args(|arg| {
            match Recipe::settings()
                .iter()
                .find(|it| *arg.get_id() == it.key && !it.choices.is_empty())
            {
                Some(setting) => offer(arg, setting.choices.iter().map(String::as_str).collect()),
                None => arg,
            }
        })
    };
    cli.mut_subcommand("train", of_recipes)
        .mut_subcommand("bench", of_recipes)
        .mut_subcommand("calibrate", |command| {
            command.mut_arg("method", |arg| offer(arg, CALIBRATORS.split(' ').collect()))
        })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_values_offered_are_those_in_the_help() {
        let cli = with_choices(crate::Cli::command());
        let flags = ["model", "loss", "alpha", "depth-draws"].map(|id| ("train", id));
        for (command, id) in flags.into_iter().chain([("calibrate", "method")]) {
            let mut args = cli.find_subcommand(command).unwrap().get_arguments();
            let arg = args.find(|arg| arg.get_id() == id).unwrap();
            let help = arg.get_help().unwrap().to_string();
            let values = arg.get_possible_values();
            assert!(values.len() >= 2, "{id}");
            assert!(
                values.iter().all(|value| help.contains(value.get_name())),
                "{id}"
            );
        }
    }
}
