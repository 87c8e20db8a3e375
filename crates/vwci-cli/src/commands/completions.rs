//! `vwci completions`: a script that teaches a shell the commands and flags.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::global::Global;
use crate::{Cli, output};

const EXAMPLES: &str = "\
Examples:
  vwci completions bash >> ~/.bash_completion
  vwci completions zsh > ~/.zfunc/_vwci          # a folder in your $fpath
  vwci completions fish > ~/.config/fish/completions/vwci.fish
  vwci completions powershell >> $PROFILE";

/// Values to offer for flags that the libraries parse, and of which clap therefore knows none.
const CHOICES: [(&str, &str); 7] = [
    (
        "model",
        "resnet34 vgg16 wrn16-8 densenet40-12 resnet18 resnet50",
    ),
    ("stem", "small imagenet"),
    ("precision", "f32 tf32 bf16"),
    ("depth_draws", "batch example"),
    (
        "loss",
        "ce ci vwci vwci-plus iw label-smoothing margin-smoothing focal focal-adaptive confidence-penalty",
    ),
    ("alpha", "normalized raw"),
    ("schedule", "cosine step"),
];
const CALIBRATORS: &str = "temperature vector matrix isotonic histogram auto";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to write for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(Args { shell }: Args, global: &Global) -> Result<()> {
    // Straight to stdout, a closed pipe would be a panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_choices(), "vwci", &mut script);
    let script = String::from_utf8(script)?;
    if global.json {
        return output::json(&json!({"shell": shell.to_string(), "script": script}));
    }
    output::text(script)
}

fn with_choices() -> Command {
    let offer = |arg: Arg, words: &'static str| {
        arg.value_parser(PossibleValuesParser::new(words.split(' ')))
    };
    let of_recipes = |command: Command| {
        command.mut_args(
            |arg| match CHOICES.iter().find(|(id, _)| arg.get_id() == id) {
                Some((_, words)) => offer(arg, words),
                None => arg,
            },
        )
    };
    Cli::command()
        .mut_subcommand("train", of_recipes)
        .mut_subcommand("bench", of_recipes)
        .mut_subcommand("calibrate", |command| {
            command.mut_arg("method", |arg| offer(arg, CALIBRATORS))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_loss_and_network_is_offered() {
        for (key, offered) in CHOICES
            .iter()
            .filter(|(key, _)| ["loss", "model"].contains(key))
        {
            let recipe = vwci_train::Recipe::from_toml(&format!("{key} = 'none'")).unwrap();
            let refusal = recipe.check().unwrap_err().to_string();
            let known = refusal.replace(',', "");
            assert!(known.ends_with(offered), "{refusal}");
        }
    }

    #[test]
    fn the_values_offered_are_those_in_the_help() {
        let cli = with_choices();
        let flags = CHOICES.map(|(id, _)| ("train", id));
        for (command, id) in flags.into_iter().chain([("calibrate", "method")]) {
            let mut args = cli.find_subcommand(command).unwrap().get_arguments();
            let arg = args.find(|arg| arg.get_id() == id).unwrap();
            let (help, values) = (
                arg.get_help().unwrap().to_string(),
                arg.get_possible_values(),
            );
            assert!(values.len() >= 2, "{id}");
            assert!(
                values.iter().all(|value| help.contains(value.get_name())),
                "{id}"
            );
        }
    }
}
