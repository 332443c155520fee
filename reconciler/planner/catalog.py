"""Loads the rules from their files, and looks up traits by the names that findings and plans store."""

import importlib
import pkgutil
from dataclasses import replace
from typing import get_args

from reconciler.planner import rules as rule_package
from reconciler.planner.request import FixFinding, Request
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits


def load_rules() -> dict[str, Rule]:
    modules = pkgutil.iter_modules(rule_package.__path__, f"{rule_package.__name__}.")
    found: list[Rule] = [importlib.import_module(module.name).RULE for module in modules]
    return {rule.name: rule for rule in found}


RULES = load_rules()
REQUESTS: dict[str, Traits] = {kind.__struct_config__.tag: kind.traits for kind in get_args(Request)}


def rule_named(name: str) -> Rule:
    """Return the rule of this name, or an empty one if a stored finding has outlived its rule."""
    return RULES.get(name) or Rule(name, title=name, reads=(), find=lambda snapshot, policy, now: ())


def rules_in(category: Category) -> list[str]:
    return [rule.name for rule in RULES.values() if rule.category is category]


def standing_remedies() -> dict[str, str]:
    """Return, by rule name, the remedy that a standing approval may cover."""
    return {
        rule.name: remedy
        for rule in RULES.values()
        for remedy, traits in rule.remedies.items()
        if traits.may_stand
    }


def node_recoveries() -> list[tuple[str, str]]:
    """Return the rule and remedy names of each remedy that gets a dead node's replicas running."""
    return [
        (r.name, name) for r in RULES.values() for name, traits in r.remedies.items() if traits.recovers_node
    ]


def urgent_actions() -> list[tuple[str, str]]:
    """Return the rule and action names of each urgent action, in the form of `names_of`."""
    remedies = (
        (r.name, name) for r in RULES.values() for name, traits in r.remedies.items() if traits.urgent
    )
    return [*remedies, *(("", action) for action, traits in REQUESTS.items() if traits.urgent)]


def names_of(request: Request) -> tuple[str, str]:
    """Return the request's rule name, which is empty unless it fixes a finding, and its action name."""
    if isinstance(request, FixFinding):
        return request.rule, request.remedy
    return "", str(request.__struct_config__.tag)


def traits_of(rule: str, action: str) -> Traits:
    """Return the traits of a rule's remedy or, if `rule` is empty, of a request."""
    traits = (rule_named(rule).remedies if rule else REQUESTS).get(action, Traits())
    return replace(traits, title=traits.title or action.replace("-", " ").capitalize())
