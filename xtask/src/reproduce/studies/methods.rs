//! The rows of the tables.

/// One way to get a calibrated network.
#[derive(Clone, Copy, PartialEq)]
pub struct Method {
    /// Its name in our CSV files.
    pub key: &'static str,
    /// Its name in the authors' tables, if they have it.
    pub published: &'static str,
    pub label: &'static str,
    /// What a caption says of it.
    pub note: &'static str,
}

pub const BASELINE: Method = Method {
    key: "baseline",
    published: "baseline",
    label: "Baseline",
    note: "The baseline is cross-entropy.",
};

pub const TEMPERATURE: Method = Method {
    key: "baseline-temperature",
    published: "",
    label: "Baseline + T",
    note: "T is a temperature that is cross-validated on the test images, which favours the baseline.",
};

pub const VWCI: Method = Method {
    key: "vwci",
    published: "vwci",
    label: "VWCI",
    note: "VWCI has our default rule, which holds up to 1,000 training images out.",
};

/// What a caption says of every label with a dagger.
pub const DAGGER: &str = "† is the authors' form: no averaging of weights, a network's own masks unless the recipe moves them, and for VWCI the rule `hellinger`.";

pub const AUTHORS_BASELINE: Method = Method {
    key: "baseline-authors-form",
    label: "Baseline †",
    ..BASELINE
};

pub const CONTROL: Method = Method {
    key: "control",
    published: "",
    label: "Control †",
    note: "Control is cross-entropy over VWCI's passes.",
};

pub const CI: Method = Method {
    key: "ci",
    published: "ci",
    label: "CI †",
    note: "CI is the mean ± sd over its values of β.",
};

pub const CI_ORACLE: Method = Method {
    key: "ci-oracle",
    published: "ci-oracle",
    label: "CI[Oracle] †",
    note: "CI[Oracle] has the best β for each column, chosen on the test images.",
};

pub const AUTHORS_VWCI: Method = Method {
    key: "vwci-authors-form",
    published: "vwci",
    label: "VWCI †",
    note: "",
};

pub const FINE_TUNED: Method = Method {
    key: "baseline-then-vwci",
    published: "baseline-then-vwci",
    label: "Baseline → VWCI †",
    note: "Baseline → VWCI goes on from the first seed's baseline for a quarter of its epochs.",
};

pub const TEMPERATURE_ON_TRAINING: Method = Method {
    key: "temperature-on-train",
    published: "temperature-on-train",
    label: "Temperature, case 1 †",
    note: "In case 1 the baseline's temperature is fitted on its training images.",
};

pub const TEMPERATURE_HELD_OUT: Method = Method {
    key: "temperature-held-out",
    published: "temperature-held-out",
    label: "Temperature, case 2 †",
    note: "In case 2 the baseline is trained on 90% of the training images, and scaled on the rest.",
};
