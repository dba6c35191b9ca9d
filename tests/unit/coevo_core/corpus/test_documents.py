"""Web pages and Word files, as their readers see them."""

import io
from pathlib import Path

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from coevo_core.corpus.formats import read_contents


def content_of(name, raw):
    Path(name).write_bytes(raw)
    (content,) = read_contents(Path(name), [])
    return content


PAGES = {
    "10<sup>6</sup> and 10<sup>-3</sup>": "10^6 and 10^{-3}",
    "101<sub>2</sub> on the 1<sup>st</sup>": "101_2 on the 1st",
    "In 1932<sup><a href='#n4'>4</a></sup>.": "In 1932[4].",
    "In 1932<a href='#n4'><sup>4</sup></a>.": "In 1932[4].",
    "In 1932<sup><a href='#n4'>[4]</a></sup>.": "In 1932[4].",
    "10<span style='vertical-align: super'>6</span>": "10^6",
    "<style>.c1{vertical-align:super}</style><p>10<span class=c1>6</span>": "10^6",
    "<math><msup><mn>10</mn><mn>6</mn></msup></math>": "10^6",
    "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>": "\\frac{1}{2}",
    "<math alttext='x^2'><mi>x</mi></math><span aria-hidden=true>x2</span>": "$x^2$",
    "<del>20</del><ins>25</ins> or <s>3</s>4": "25 or 4",
    "<span style='text-decoration:line-through'>20</span>25": "25",
    "a<p hidden>b</p><i style='DISPLAY: none !important'>c</i><!-- d -->": "a",
    "a<div style='color:red;visibility:hidden'><p>b</div><input type=hidden value=c>": "a",
    "<style>.t, p::after{color:red} .t{display:none} .t.on{display:block}</style>"
    "<p class=t>a<p class='t on'>b": "b",
    "<style>body{display:none} @media print{p{display:none}}</style><p>a": "a",
    "<address>12</address><address>34</address><summary>5</summary>6": "12\n\n34\n\n5\n\n6",
    "<ol start=3><li>a_b<li>2*3</ol>": "3. a_b\n4. 2*3",
    "<a href=x>A</a> <b>link</b><img src=y alt=z>": "A link",
    "<table><tr><td colspan=2>All<tr><td>a<td><table><tr><td>1<td>2<tr><td>3</table></table>": (
        "All\na | (1 | 2; 3)"
    ),
    "<table><tr><td><h1>12</h1><h2>34</h2></table>": "12  34",
    "<p>word" * 2000: "\n\n".join(["word"] * 2000),
    "<font>word " * 2000: " ".join(["word"] * 2000),
    "<html><body><p>a</p></body></html><p>b": "a\n\nb",
}


@pytest.mark.parametrize("html", PAGES, ids=lambda html: html[:40])
def test_a_page_reads_as_it_is_seen(html):
    assert content_of("a.html", html.encode()).texts[0].strip() == PAGES[html]


def test_a_page_that_says_latin_1_keeps_its_curly_quotes():
    page = "<meta charset=ISO-8859-1><p>“Café” for 3 €".encode("cp1252")
    assert content_of("a.html", page).texts == ["“Café” for 3 €"]


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def control(inner, properties=""):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{inner}</w:sdtContent></w:sdt>"


def word_content(document):
    document.save(file := io.BytesIO())
    return content_of("a.docx", file.getvalue())


def with_paragraph(runs):
    document = docx.Document()
    document.styles.add_style("Note Mark", WD_STYLE_TYPE.CHARACTER).font.superscript = True
    document.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w', 'm')}>{runs}</w:p>"))
    return word_content(document)


PARAGRAPHS = {
    run("10") + run("6", "<w:vertAlign w:val='superscript'/>"): "10^6",
    run("1932") + run("4", "<w:rStyle w:val='NoteMark'/>"): "1932^4",
    f"<w:del>{run('20')}</w:del><w:ins>{run('25')}</w:ins>": "25",
    run("20", "<w:strike/>") + run("25"): "25",
    run("a") + run("b", "<w:vanish/>") + run("c", "<w:vanish w:val='0'/>"): "ac",
    run("To:") + control(run("Ada")): "To:Ada",
    run("To:") + control(run("Click here"), "<w:showingPlcHdr/>"): "To:",
    run("No.") + f"<w:fldSimple w:instr='SEQ'>{run('7')}</w:fldSimple>": "No.7",
}


@pytest.mark.parametrize("runs", PARAGRAPHS, ids=PARAGRAPHS.values())
def test_a_word_paragraph_reads_as_it_is_seen(runs):
    assert with_paragraph(runs).texts == [PARAGRAPHS[runs]]


def test_a_merged_cell_is_read_once_and_a_nested_table_is_kept():
    document = docx.Document()
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Fares"
    table.cell(1, 0).text = "Van"
    inner = table.cell(1, 1).add_table(1, 2)
    inner.cell(0, 0).text, inner.cell(0, 1).text = "9", "12"
    assert word_content(document).texts == ["Fares\nVan | (9 | 12)"]


def test_an_equation_that_is_not_read_is_on_record():
    content = with_paragraph(run("So") + "<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>")
    assert (content.texts, content.error) == (["So"], "its equations (1) are not read")
