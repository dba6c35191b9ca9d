"""Converts HTML to Markdown with markdownify, as a reader of the page sees it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import tinycss2
from bs4 import BeautifulSoup, Tag
from markdownify import ATX, MarkdownConverter
from soupsieve import SelectorSyntaxError

from coevo_core.superscripts import subscript, superscript

UNSEEN = (
    "script, style, template, title, nav, footer, rt, rp, del, s, strike, annotation, "
    "dialog:not([open]), [hidden]:not([hidden=until-found]), span[aria-hidden=true]"
)
_BLOCKS = "address, aside, center, details, fieldset, figure, form, header, legend, main, summary"
_INLINE = ["a", "b", "strong", "i", "em", "img", "video", "hr", "code", "kbd", "samp"]
# What a style can make of an element.
_STYLED_AS = {
    ("display", "none"): "del",
    ("visibility", "hidden"): "del",
    ("text-decoration", "line-through"): "del",
    ("vertical-align", "super"): "sup",
    ("vertical-align", "sub"): "sub",
}
_PROPERTIES = {name for name, _ in _STYLED_AS}


def page_text(html: str) -> str:
    with warnings.catch_warnings(action="ignore"):  # about text that looks like XML or a path
        page = BeautifulSoup(html, "lxml")
    for formula in page("math"):
        source = formula.find("annotation", encoding="application/x-tex")
        if latex := source.get_text() if source else formula.get("alttext"):
            formula.string = f"${latex}$"
    _apply_styles(page)
    for unseen in page.select(UNSEEN):
        unseen.extract()
    for unclosed in page.select("font > font"):  # which old pages nest by the thousand
        unclosed.unwrap()
    for block in page.select(_BLOCKS):
        block.name = "div"
    converter = _Converter(
        heading_style=ATX,
        bullets="-",
        strip=_INLINE,
        escape_asterisks=False,
        escape_underscores=False,
        wrap=True,  # with no width, this joins the lines of a paragraph
        wrap_width=None,
    )
    return converter.convert_soup(page)


class _Converter(MarkdownConverter):
    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        link = el.find("a", href=True) or el.find_parent("a", href=True)
        is_note = link and "#" in link["href"] and text.strip().isalnum()
        return f"[{text.strip()}]" if is_note else superscript(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return subscript(text)

    def convert_hN(self, n: int, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Keeps a heading in a table's cell apart from the words around it."""
        heading = super().convert_hN(n, el, text, parent_tags)  # type: ignore[misc]
        return f" {heading} " if "_inline" in parent_tags else heading

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Leaves out Markdown's ruled header, which is only noise in a passage."""
        return text.strip().removesuffix("|").rstrip(" |") + "\n"

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        rows = text.strip()
        return f" ({'; '.join(rows.splitlines())}) " if "td" in parent_tags else f"\n\n{rows}\n\n"

    def convert_math(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text.strip()

    def convert_msup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        base, *raised = self._terms(el)
        return base + superscript("".join(raised))

    def convert_msub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        base, *lowered = self._terms(el)
        return base + subscript("".join(lowered))

    def convert_mfrac(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return "\\frac" + "".join(f"{{{term}}}" for term in self._terms(el))

    def convert_msqrt(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\\sqrt{{{text.strip()}}}"

    def _terms(self, el: Tag) -> list[str]:
        return [self.convert_soup(term).strip() for term in el(recursive=False)] or [""]


def _apply_styles(page: BeautifulSoup) -> None:
    """Renames each element that the page's own CSS hides, strikes out, raises or lowers."""
    styles = defaultdict[int, dict[str, str]](dict)
    for selector, declared in _rules(page):
        try:
            for element in page.select(selector):
                styles[id(element)] |= declared
        except (SelectorSyntaxError, NotImplementedError):
            continue  # a pseudo-element, which has no text
    # A page that hides its whole body shows it again by a script.
    for element in page.select("body *"):
        own = _declared(element["style"]) if element.has_attr("style") else {}
        if names := {_STYLED_AS.get(pair) for pair in (styles[id(element)] | own).items()} - {None}:
            element.name = min(filter(None, names))


def _rules(page: BeautifulSoup) -> Iterator[tuple[str, dict[str, str]]]:
    classes = {name for element in page(class_=True) for name in element["class"]}
    for sheet in page("style", media=lambda media: media != "print"):
        for rule in tinycss2.parse_stylesheet(sheet.get_text()):
            if rule.type == "qualified-rule" and (declared := _declared(rule.content)):
                selector = tinycss2.serialize(rule.prelude)
                # Most rules of a framework are for classes that the page does not use.
                wanted = set(re.findall(r"\.([\w-]+)", selector))
                if not wanted or wanted & classes:
                    yield selector, declared


def _declared(css: Any) -> dict[str, str]:
    return {
        one.lower_name: tinycss2.serialize(one.value).strip().lower()
        for one in tinycss2.parse_blocks_contents(css)
        if one.type == "declaration" and one.lower_name in _PROPERTIES
    }
