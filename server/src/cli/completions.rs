//! `tilery completions`.

use std::io::Write;

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::Shell;

use super::Cli;
use crate::Failure;

pub(crate) fn run(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_hints(Cli::command()), "tilery", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn with_hints(command: Command) -> Command {
    command.mut_args(with_hint).mut_subcommands(with_hints)
}

/// Every flag takes a string, so completions are derived from its value name, such as `DIR` or `a|b`.
fn with_hint(argument: Arg) -> Arg {
    let Some([name]) = argument.get_value_names() else { return argument };
    let choices: Vec<&'static str> = name.to_string().leak().split('|').collect();
    let is_word = |choice: &&str| choice.bytes().all(|byte| byte.is_ascii_lowercase());
    match choices[0] {
        _ if choices.iter().all(is_word) => {
            argument.value_parser(PossibleValuesParser::new(choices))
        }
        "DIR" if choices.len() == 1 => argument.value_hint(ValueHint::DirPath),
        "DIR" | "FILE" | "PATH" | "PREFIX" | "SOURCE" => argument.value_hint(ValueHint::AnyPath),
        _ => argument,
    }
}
