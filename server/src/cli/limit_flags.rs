//! A flag for each limit, made from the table of limits.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use tilery_config::Limits;

/// Each limit's name, with the value that a flag gave it, if any.
#[derive(Debug)]
pub(crate) struct LimitFlags(pub(crate) Vec<(&'static str, Vec<String>)>);

impl Args for LimitFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Limits::DESCRIPTIONS.iter().map(|&[name, unit, default, help]| {
            Arg::new(name)
                .long(&*name.replace('_', "-").leak())
                .value_name(unit)
                .help(format!("{} [default: {default}]", help.trim()))
                .help_heading("Limits")
                .global(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for LimitFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name| matches.get_one::<String>(name).cloned().into_iter().collect();
        Ok(Self(Limits::DESCRIPTIONS.iter().map(|&[name, ..]| (name, values(name))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
