"""Writes cubes/data/grib_parameters.tsv from the parameter database in ecCodes' definitions.

Usage: make_grib_parameters.py. Needs the eccodes package, with its eccodeslib.
`grib/parameters.rs` describes the columns. Rows are sorted, so the crate finds them by bisection.
"""

import functools
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import eccodeslib

EXPORT = Path(eccodeslib.__file__).parent / "bin/codes_export_resource"
OUTPUT = Path(__file__).parent.parent / "data/grib_parameters.tsv"
# The centres whose local parameters are included, by edition. 0 stands for the WMO's own.
CENTRES = {
    1: {"": 0, "kwbc": 7, "rjtd": 34, "eswi": 82, "lfpw": 85, "efkl": 86, "ecmf": 98, "eidb": 233},
    2: {"": 0, "kwbc": 7, "egrr": 74, "edzw": 78, "eswi": 82, "lfpw": 85, "efkl": 86, "ecmf": 98},
}
CODES = {
    1: ("", "table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}
LETTERS = {
    "typeOfFirstFixedSurface": "s",
    "indicatorOfTypeOfLevel": "s",
    "level": "v",
    "typeOfSecondFixedSurface": "S",
    "typeOfStatisticalProcessing": "t",
    "typeOfGeneratingProcess": "p",
    "constituentType": "c",
    "aerosolType": "c",
    "lengthOfTimeRange": "h",
}
# Conditions that the others imply in practice.
IMPLIED = {"localTablesVersion", "is_chemical", "is_aerosol", "centre"}
TABLES_VERSION = 37

Conditions = frozenset[tuple[str, str]]
Concept = list[tuple[str, Conditions]]


def definition(path: str) -> str:
    """A file of ecCodes' definitions, or nothing if there is none."""
    with tempfile.NamedTemporaryFile("r") as file:
        subprocess.run([EXPORT, "-d", path, file.name], capture_output=True, check=False)
        return file.read()


@functools.cache
def concept(path: str) -> Concept:
    """The values of one of ecCodes' concepts, each with the keys that select it."""
    entries = re.findall(r"""^['"](.*)['"] *= *\{([^}]*)\}""", definition(path), re.MULTILINE)
    return [(value, frozenset(re.findall(r"(\w+) *= *(.*?) *;", body))) for value, body in entries]


def evaluate(entries: Concept, keys: Conditions) -> str:
    """The value that ecCodes picks: the match with most conditions, and of those the last."""
    matches = [entry for entry in reversed(entries) if entry[1] <= keys]
    return max(matches, key=lambda entry: len(entry[1]))[0] if matches else ""


def conditions(keys: dict[str, str]) -> str | None:
    """The crate's spelling of a rule's conditions, unless it does not read one of their keys."""
    words = []
    for letter, surface in (("v", "First"), ("V", "Second")):
        scale = keys.pop(f"scaleFactorOf{surface}FixedSurface", "0")
        value = keys.pop(f"scaledValueOf{surface}FixedSurface", "missing()")
        if "missing()" not in (scale, value):
            words.append(f"{letter}{int(value) / 10 ** int(scale):g}")
    if keys.pop("indicatorOfUnitForTimeRange", "1") != "1" or keys.keys() - LETTERS - IMPLIED:
        return None
    words += [LETTERS[key] + value for key, value in keys.items() if key in LETTERS]
    # A list selects a statistic of statistics.
    return None if "[" in "".join(words) else " ".join(sorted(words))


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
    return f"var{name}" if name[:1].isdigit() else name


def rules(edition: int, centre: str, variant: str) -> Iterator[tuple[str, ...]]:
    """The rows of one centre's concepts, without their column of generations."""
    master = f"grib{edition}/"
    folder = f"{master}localConcepts/{centre}/" if centre else master
    short_names = concept(f"{folder}shortName{variant}.def")
    titles, units = (
        {keys: value for value, keys in concept(f"{folder}{name}{variant}.def")}
        for name in ("name", "units")
    )
    names, standard_names = (
        concept(f"{folder}{name}.def") + concept(f"{master}{name}.def")
        for name in ("cfVarName", "cfName")
    )
    # Of rules with the same conditions, the last one counts.
    for keys, short_name in {keys: value for value, keys in short_names}.items():
        rest = dict(keys)
        code = [rest.pop(key, None) if key else "0" for key in CODES[edition]]
        words, title = conditions(rest), titles.get(keys, "")
        if words is None or None in code or short_name == "~" or "Experimental product" in title:
            continue
        name = identifier(evaluate(names, keys) or short_name)
        unit = units.get(keys, "~")
        yield (
            ".".join(map(str, [edition, CENTRES[edition][centre], *code])),
            str(len(keys)),
            words,
            name,
            "" if short_name == name else short_name,
            "" if unit == "~" else unit,
            title,
            evaluate(standard_names, keys),
        )


def wmo_parameters(names: dict[tuple[str, str], str]) -> Iterator[tuple[str, ...]]:
    """Code table 4.2, which names a parameter wherever no rule does.

    The table has no short names. `names` has those of rules, by their codes and titles.
    """
    tables = f"grib2/tables/{TABLES_VERSION}"
    for discipline in re.findall(r"^(\d+) ", definition(f"{tables}/0.0.table"), re.MULTILINE):
        categories = definition(f"{tables}/4.1.{discipline}.table")
        for category in re.findall(r"^(\d+) ", categories, re.MULTILINE):
            table = definition(f"{tables}/4.2.{discipline}.{category}.table")
            for number, text in re.findall(r"^(\d+) \S+ (.*?) *$", table, re.MULTILINE):
                match = re.fullmatch(r"(.*) \((.*?(?:\(.*\))?)\)", text)
                title, units = match.groups() if match else (text, "")
                if title not in ("Reserved", "Missing"):
                    code = f"{discipline}.{category}.{number}"
                    spelt_out = identifier(re.sub(r" \(.*", "", title).lower())
                    name = names.get((code, title.lower()), spelt_out)
                    units = "" if "table" in units or units in ("-", "Numeric") else units
                    yield f"2.0.{code}", "0", "", name, "", units, title


def main() -> None:
    generations: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for edition, centres in CENTRES.items():
        for centre in centres:
            current = list(rules(edition, centre, ""))
            for row in current:
                generations[row].add("new")
            is_split = edition == 2 and centre in ("", "ecmf")
            for row in rules(edition, centre, ".lte33") if is_split else current:
                generations[row].add("old")
    # ecCodes falls back on these, so they rank below all other rules.
    for centre in ("", "ecmf"):
        for key, _, *rest in rules(2, centre, ".legacy"):
            generations[key, "1", *rest] |= {"old", "new"}
    named = {row[0] for row, both in generations.items() if not row[2] and len(both) == 2}
    names = {
        (key.split(".", 2)[2], title.lower()): name
        for key, _, _, name, _, _, title, _ in generations
        if key.startswith(("2.0.", "2.7."))
    }
    generations |= {row: {"old", "new"} for row in wmo_parameters(names) if row[0] not in named}
    lines = [
        "\t".join([key, min(both) if len(both) == 1 else "", *rest]).rstrip("\t") + "\n"
        for (key, *rest), both in generations.items()
    ]
    OUTPUT.write_text("".join(sorted(lines, key=lambda line: line.split("\t")[0])))


if __name__ == "__main__":
    main()
