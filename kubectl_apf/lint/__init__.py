"""What is wrong with a configuration. Importing a module of rules registers them."""

from kubectl_apf.lint import dead_values, gaps, guards, levels, names, reachability, starvation, stored  # noqa: F401
from kubectl_apf.lint.registry import (
    IGNORE,
    NO_FACTS,
    RULES,
    Facts,
    LintFinding,
    Severity,
    caused_by,
    gravest_first,
    lint,
    rules_that_may_differ,
)

__all__ = [
    "IGNORE",
    "NO_FACTS",
    "RULES",
    "Facts",
    "LintFinding",
    "Severity",
    "caused_by",
    "gravest_first",
    "lint",
    "rules_that_may_differ",
]
