//! The variables that a request names: in `variable`, in `bands`, and in its expressions.

use tilery_render::{BandNames, Expression};

use super::CubeSource;
use super::variable::CubeVariable;
use crate::Error;
use crate::params::Parameters;

/// A message lists at most this many variables.
const MAX_LISTED: usize = 40;
/// While an expression is searched for variables, they are numbered from here, clear of `b1` and `b2`.
const FIRST_NAMED: u32 = 1 << 20;

impl CubeSource {
    pub(super) fn required(&self, parameter: &str, name: &str) -> Result<&CubeVariable, Error> {
        self.variable(name).ok_or_else(|| {
            let is_meant = |path: &str| path == name || path.rsplit('/').next() == Some(name);
            if let Some((_, cause)) = self.unusable.iter().find(|(path, _)| is_meant(path)) {
                return Error::parameter(
                    parameter,
                    format_args!("\"{name}\" cannot be shown: {cause}"),
                );
            }
            let names = self.variables.iter().take(MAX_LISTED).map(|known| &*known.map().name);
            let more = if self.variables.len() > MAX_LISTED { ", ..." } else { "" };
            let names = names.collect::<Vec<_>>().join(", ");
            Error::parameter(
                parameter,
                format_args!("there is no variable \"{name}\" that is a map; use {names}{more}"),
            )
        })
    }

    /// The variables that an expression names, and whether it also has a band such as `b1`.
    fn named_in(&self, parameter: &str, text: &str) -> Result<(Vec<&CubeVariable>, bool), Error> {
        let names = self.variables.iter().map(|variable| &*variable.map().name);
        let (names, limits) =
            (names.zip(FIRST_NAMED..), &self.variables[0].map().variable.options.limits);
        let expression = Expression::parse(
            text,
            &BandNames { bands: names.collect(), prefers_names: true, ..BandNames::default() },
            limits,
        )
        .map_err(|error| Error::parameter(parameter, error))?;
        let variable = |band: &u32| self.variables.get(band.checked_sub(FIRST_NAMED)? as usize);
        let named: Vec<_> = expression.bands().iter().filter_map(variable).collect();
        let has_numbered = named.len() < expression.bands().len();
        Ok((named, has_numbered))
    }

    /// The variables that a request reads, and how many of the first of them it shows.
    pub(super) fn chosen(
        &self,
        parameters: &Parameters,
    ) -> Result<(Vec<&CubeVariable>, usize), Error> {
        let split = |name| parameters.all(name).flat_map(|list| list.split(',')).map(str::trim);
        let mut variables: Vec<_> = split("variable")
            .map(|name| self.required("variable", name))
            .collect::<Result<_, _>>()?;
        let (mut named, has_numbered) = if let Some(text) = parameters.one("expression") {
            self.named_in("expression", text)?
        } else {
            let is_number =
                |name: &&str| name.strip_prefix('b').unwrap_or(name).parse::<u16>().is_ok();
            let names =
                split("bands").filter(|name| !is_number(name) || self.variable(name).is_some());
            let named: Vec<_> =
                names.map(|name| self.required("bands", name)).collect::<Result<_, _>>()?;
            let has_numbered = named.len() < split("bands").count().max(1);
            (named, has_numbered)
        };
        let score =
            parameters.one("pixel_selection").and_then(|text| Some(text.split_once(':')?.1));
        let (mut others, mut needs_first) = (Vec::new(), has_numbered);
        for (name, text) in [("mask", parameters.one("mask")), ("pixel_selection", score)] {
            let (found, has_numbered) =
                text.map_or(Ok((Vec::new(), false)), |text| self.named_in(name, text))?;
            others.extend(found);
            needs_first |= has_numbered;
        }
        if !needs_first {
            variables = std::mem::take(&mut named);
        } else if variables.is_empty() {
            variables.push(&self.variables[0]);
        }
        let shown = variables.len();
        for variable in named.into_iter().chain(others) {
            if !variables.iter().any(|known| std::ptr::eq(*known, variable)) {
                variables.push(variable);
            }
        }
        Ok((variables, shown))
    }
}
