"""MkDocs hooks. The site has the repository's layout, so a link that works in a clone works there too."""

import inspect
import pkgutil
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
SOURCES = ["README.md", "docs/*", "examples/*.*", "typedtensor/data/mnist_sample/README.md"]
CONVENTIONS = (
    "The examples are doctests, and assume `import typedtensor as tt` and `from typedtensor import models, nn, optim`. "
    "A method of `Tensor` is listed with the tensor first, so `softmax(x, axis)` is called as `x.softmax(axis)`."
)


class Tidy(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        """A protocol has a constructor from `typing`, whose source is not loaded."""
        if isinstance(init := cls.members.get("__init__"), griffe.Alias) and init.target_path.startswith("typing"):
            cls.del_member("__init__")

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Markdown would take a doctest for a quotation."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value)


def _has_a_definition(name: str) -> bool:
    """A type alias, a type variable or a lambda has no docstring to show."""
    thing = pkgutil.resolve_name(name)
    is_defined = inspect.isclass(thing) or (inspect.isfunction(thing) and thing.__name__ != "<lambda>")
    return is_defined and thing.__module__.startswith("typedtensor")


def _reference_pages() -> dict[str, str]:
    """For each public package, a page that asks mkdocstrings for the names in the record of the API."""
    record = (ROOT / "docs/public-api.txt").read_text(encoding="utf-8")
    names = [re.sub(r"^tt", "typedtensor", line.partition("(")[0]) for line in record.splitlines()]
    members: dict[str, list[str]] = {name: [] for name in names}
    for owner, _, member in (name.rpartition(".") for name in names[1:]):
        members[owner].append(member)
    packages = [name for name in names if name.islower() and members[name]]

    pages = {}
    for package in packages:
        parts = [f"# {package}", f"::: {package}\n    options: {{members: false, show_root_heading: false}}"]
        parts.append(CONVENTIONS)
        others = []
        for member in members[package]:
            if _has_a_definition(name := f"{package}.{member}"):
                parts.append(f"::: {name}\n    options: {{members: {members[name]}}}")
            elif name not in packages:
                others.append(f"`{member}`")
        if others:
            parts += ["## Other names", ", ".join(others)]
        pages[f"reference/{package}.md"] = "\n\n".join(parts) + "\n"
    return pages


def on_config(config: MkDocsConfig) -> None:
    table = re.findall(r"(?m)^\| \[(.+?)\]\((\S+\.md)\) \|", (ROOT / "README.md").read_text(encoding="utf-8"))
    pages = [{title: path} for title, path in table]
    config.nav = [{"Home": "README.md"}, *pages, {"API reference": list(_reference_pages())}]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT).as_posix() for pattern in SOURCES for path in ROOT.glob(pattern)]
    ours = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    reference = [File.generated(config, path, content=text) for path, text in _reference_pages().items()]
    return Files([*theme, *ours, *reference])
