"""Write docs/api.md from the signatures and docstrings of the public names.

python scripts/api_reference.py
"""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mdjl_cli

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
ORDER = [
    "load",
    "Cohort",
    "evaluate",
    "Run",
    "open_run",
    "compare",
    "paired_differences",
    "fit",
    "open_bundle",
]
ESTIMATOR_METHODS = [
    "fit",
    "predict",
    "predict_survival_function",
    "score",
    "effects",
    "get_params",
    "set_params",
]
INTRODUCTION = """# API reference

The public names of `import mdjl_cli as mdjl`. [From Python](python.md) shows them in use.
This page is written from the docstrings by `scripts/api_reference.py`."""


def format_docstring(docstring: str | None) -> str:
    """Convert a Google-style docstring to Markdown, with sections as lists and examples as code."""
    parts = re.split(
        r"^(Args|Attributes|Returns|Raises|Warns|Example):\n", docstring or "", flags=re.MULTILINE
    )
    blocks = [parts[0].strip()]
    for title, body in zip(parts[1::2], parts[2::2], strict=True):
        body = textwrap.dedent(body).strip()
        if title == "Example":
            body = f"```pycon\n{body}\n```"
        elif title != "Returns":
            body = re.sub(r"^(\S[^:\n]*): ", r"- `\1`: ", body, flags=re.MULTILINE)
        blocks.append(f"**{title}**\n\n{body}")
    return "\n\n".join(block for block in blocks if block)


def format_signature(name: str, function: Any) -> str:
    """Format the signature of `function` with defaults and without annotations."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    call = name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return f"```python\n{textwrap.fill(call, 110, subsequent_indent='    ')}\n```"


def iter_member_entries(owner: str, cls: type, names: list[str] | None = None) -> Iterator[str]:
    """Yield the entries of a class's public methods and properties."""
    for name in names or [name for name in vars(cls) if not name.startswith("_")]:
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property):
            yield f"**`{owner}.{name}`** {format_docstring(inspect.getdoc(member))}"
        elif inspect.isfunction(member):
            yield f"### `{owner}.{name}`"
            yield format_signature(name, member)
            yield format_docstring(inspect.getdoc(member))


def iter_entries() -> Iterator[str]:
    """Yield the blocks of the page."""
    yield INTRODUCTION
    for name in dict.fromkeys([*ORDER, "FittedModel", "validate", *mdjl_cli.__all__]):
        public = getattr(mdjl_cli, name)
        yield f"## `mdjl.{name}`"
        if inspect.isfunction(public) or name == "Cohort":
            yield format_signature(name, public)
        yield format_docstring(inspect.getdoc(public))
        if inspect.isclass(public):
            yield from iter_member_entries(name, public)
    yield "## `mdjl.plots`"
    yield format_docstring(inspect.getdoc(mdjl_cli.plots))
    for name in mdjl_cli.plots.__all__:
        function = getattr(mdjl_cli.plots, name)
        yield f"### `mdjl.plots.{name}`"
        yield format_signature(name, function)
        yield format_docstring(inspect.getdoc(function))
    yield "## `mdjl.models`"
    yield "Every estimator has these methods."
    yield from iter_member_entries("Model", mdjl_cli.models.RidgeCox, ESTIMATOR_METHODS)
    for name in mdjl_cli.models.__all__:
        estimator = getattr(mdjl_cli.models, name)
        defaults = ", ".join(f"{key}={value!r}" for key, value in estimator().get_params(deep=False).items())
        yield f"### `mdjl.models.{name}`"
        yield f"```python\n{textwrap.fill(f'{name}({defaults})', 110, subsequent_indent='    ')}\n```"
        yield format_docstring(inspect.getdoc(estimator))


def render_page() -> str:
    """Return the Markdown text of the page."""
    return "\n\n".join(iter_entries()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
