"""An edit changes what the model reads, and leaves the question and its answer in place."""

from coevo_core.conversations import as_question, turns_in
from coevo_core.evaluation.edits import ASIDES, edited
from coevo_core.images.marks import BLANK, image_in, with_image, without_images
from coevo_core.images.store import open_image
from coevo_core.records import GAME, HeldOut


def item(question, **more):
    return HeldOut(0, "test", "own", "1", question, "7", **more)


def test_a_sentence_joins_the_last_turn_of_any_question_but_a_game():
    turns = [("user", "Hi."), ("assistant", "Hello."), ("user", "Sum 3 4")]
    *earlier, (_, last) = turns_in(edited(item(as_question(turns)), ["sentence"]).question)
    assert earlier == turns[:2] and last.removesuffix(" Sum 3 4") in ASIDES
    assert edited(game := item("12", kind=GAME), ["sentence", "border"]) == game


def test_a_border_makes_another_image_and_keeps_the_words():
    question = edited(item(with_image(BLANK, "Why?")), ["border"]).question
    assert without_images(question) == "Why?" and open_image(image_in(question)).size == (80, 80)
