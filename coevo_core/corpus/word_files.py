"""Converts a Word file to HTML with mammoth, as it reads with its changes accepted."""

import io
import zipfile
from typing import Any

import docx
import mammoth
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.ns import qn
from lxml.etree import strip_tags

from coevo_core.data.workbooks import check_unpacked_size
from coevo_core.errors import InputError

# mammoth would keep hidden text, and the prompt in a content control that nobody filled.
_UNSEEN = (
    "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false')]] | //w:sdt[w:sdtPr/w:showingPlcHdr]"
)


def word_html(raw: bytes) -> tuple[str, str | None]:
    """Returns the HTML, and what could not be read."""
    if not zipfile.is_zipfile(io.BytesIO(raw)):
        raise InputError("it is no docx file, or it needs a password")
    check_unpacked_size(raw)
    document = docx.Document(io.BytesIO(raw))
    for unseen in document.element.xpath(_UNSEEN):
        unseen.getparent().remove(unseen)
    strip_tags(document.element, qn("w:fldSimple"))  # mammoth would drop the field's value
    equations = len(document.element.xpath("//m:oMath"))
    document.save(file := io.BytesIO())
    html = mammoth.convert_to_html(
        file,
        style_map=_style_map(document),
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    ).value
    error = f"its equations ({equations:,}) are not read" if equations else None
    # Each note ends in an arrow that links back to its place.
    return html.replace(">↑</a>", "></a>"), error


def _style_map(document: Any) -> str:
    """Tells mammoth of the styles that raise or lower text, which it does not look up."""
    rules = ["p.Title => h1:fresh"]
    for style in document.styles:
        if style.type == WD_STYLE_TYPE.CHARACTER and (style.style_id or "").isalnum():
            tags = {"sup": style.font.superscript, "sub": style.font.subscript}
            rules += [f"r.{style.style_id} => {tag}" for tag, is_set in tags.items() if is_set]
    return "\n".join(rules)
