"""A frozen role on a chat-only server: its replies, its refusals, its key and what it spends."""

import json
import time
from pathlib import Path

import pytest
from chat_server import chat_server, in_turn, said
from helpers import r_zero

from coevo_core import scheduler
from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Prompts
from coevo_core.config.spending import Spending
from coevo_core.errors import InputError, RunError
from coevo_core.judging.prompts import claim_prompt, judge_prompt
from coevo_core.judging.ratings import Case, read_verdict
from coevo_core.judging.rulings import Claim, read_ruling
from coevo_core.models.pins import served
from coevo_core.models.source import BaseModel
from coevo_core.prompting import Blank, Prompt
from coevo_core.sampling import server_client
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.server_account import Account, CapReached, Usage, spent
from coevo_core.sampling.server_keys import KEY, check_keys, key_for
from coevo_core.tools import Toolbox
from tasks.served import load_served

SECRET, ASKED = "sk-very-secret", Prompt("s", "u")


@pytest.fixture
def server(random_model, monkeypatch):
    monkeypatch.setattr(server_client, "PAUSES", (0, 0))
    monkeypatch.setenv(KEY, SECRET)

    def policy(api="chat", compute=None, **spending):
        own = Teacher(model="big", server=server.url, api=api, max_tokens=50, stop=["END"])
        recipe = r_zero(spending=spending, compute=compute or {})
        base = BaseModel(str(random_model), "", "float32")
        return load_served(recipe, base, "teacher", own, Prompts(), in_run=True)

    def ask(*responses, prompt=ASKED, count=1, seed=None, **settings):
        server.respond = in_turn(*responses) if responses else server.respond
        seed = len(server.seen) if seed is None else seed
        return policy(**settings).sample([prompt], count, Decoding(0.7), seed)[0]

    with chat_server(lambda body: said(str(body["seed"]))) as server:
        server.policy, server.ask = policy, ask
        yield server


def test_a_name_and_an_address_are_enough_and_what_the_server_calls_it_is_recorded(server, caplog):
    (reply,) = server.ask(said("one END two"), api="auto")
    assert (reply.text, reply.ended, sum(reply.sampled)) == ("one ", True, 5)
    assert server.seen[0].keys() == {"model", "messages", "max_tokens", "temperature", "seed"}
    assert [turn["role"] for turn in server.seen[0]["messages"]] == ["system", "user"]
    server.ask(said("so", model="big-2027"), api="auto")
    assert len(server.headers) == 3  # it was asked for completions only once
    assert served(server.url, "big").answered_as == ["big-2026", "big-2027"]
    assert "now answers as 'big-2027'" in caplog.text


def test_a_chat_goes_on_with_its_earlier_turns(server):
    async def talk(chat):
        await chat.reply()
        await chat.reply("again")

    server.respond = in_turn(said("first"), said("second"))
    scheduler.run(talk(server.policy().chat(ASKED)))
    assert [turn["content"] for turn in server.seen[1]["messages"]] == ["s", "u", "first", "again"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("<verdict>yes</verdict>", 1),
        ("<verdict>yes</verir>", 1),
        ("No.", 0),
        ("<think>\nno</think>\nyes", 1),
        ("Hm, no", None),
    ],
)
def test_a_ruling_is_read_with_or_without_its_tags(server, text, value):
    prompt = claim_prompt("examples", Claim("", "", "It is short.", {"Text": "Hi."}))
    assert read_ruling(*server.ask(said(text), prompt=prompt)) == value


def test_a_form_is_shown_if_no_example_shows_it_and_a_cut_reply_is_not_completed(server):
    prompt = judge_prompt("examples", Case("question", "", "1 + 1?"))
    assert read_verdict(*server.ask(said("10"), prompt=prompt)) == 1
    assert read_verdict(*server.ask(said("1", "length"), prompt=prompt)) is None
    form = (Blank("Q: ", ("?",)), Blank(" A: "))
    (reply,) = server.ask(said("Q: why? A: so"), prompt=Prompt("s", "u", form=form))
    assert reply.text == "Q: why? A: so"
    assert server.seen[-1]["messages"][0]["content"].endswith("dots:\nQ: ...? A: ...")


def test_a_tools_result_goes_back_in_place_of_the_one_that_the_model_made_up(server):
    def loud(text: str) -> str:
        """Shouts."""
        return text.upper()

    turns = said("```loud\nhi\n```\n```output\nmade up\n```"), said("so")
    (reply,) = server.ask(*turns, prompt=Prompt("s", "u", toolbox=Toolbox((loud,), 2, 9)))
    assert (reply.text, reply.tool_calls) == ("```loud\nhi\n```\n```output\nHI\n```\nso", 1)
    assert server.seen[1]["messages"][-1] == {"role": "user", "content": "```output\nHI\n```\n"}


def test_what_needs_tokens_is_refused_by_name(server):
    policy = server.policy()
    for name, call in {
        "score": lambda: scheduler.run(policy.score(ASKED, "a")),
        "choose": lambda: scheduler.run(policy.choose(ASKED, ["a", "b"])),
        "force": lambda: policy.force(ASKED, "a"),
    }.items():
        with pytest.raises(InputError, match=f"teacher.{name}, which needs .* big is on a chat"):
            call()


@pytest.mark.parametrize("is_named", [True, False])
def test_it_does_without_what_the_server_refuses(server, is_named):
    def strict(body):
        sent = [*body, body["messages"][0]["role"]]
        odd = [one for one in ("system", "max_tokens", "temperature", "seed") if one in sent]
        return (400, f"'{odd[0]}' is unsupported" if is_named else "no") if odd else said("fine")

    server.respond = strict
    assert [reply.text for reply in server.ask(count=2, requests=1)] == ["fine"] * 2
    messages = [{"role": "user", "content": "s\n\nu"}]
    last = {"model": "big", "messages": messages, "max_completion_tokens": 50}
    assert server.seen[4:] == [last] * 2


def test_a_refusal_costs_nothing_and_names_its_first_cause(server):
    with pytest.raises(InputError, match="status 400, unknown model"):
        server.ask((400, "unknown model"), *[(400, "other")] * 4)
    with pytest.raises(InputError, match="too long for big"):
        server.ask((400, "This model's maximum context length is 64 tokens."))
    with pytest.raises(RunError, match="failed 3 times"):
        server.ask(*[(429, "slow down")] * 3)
    assert not spent(Spending()) and not served(server.url, "big")


def test_a_server_that_ignores_the_temperature_is_noticed_by_its_long_replies(server, caplog):
    server.ask(*[said("yes")] * 4, count=4)
    assert "may ignore the temperature" not in caplog.text
    server.ask(*[said("the same " * 20)] * 4, count=4)
    assert "may ignore the temperature" in caplog.text


def test_odd_replies_are_read_or_marked(server, caplog):
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "a\ud800"}]
    assert server.ask(said(parts, None))[0].text == "a?"
    assert server.ask(said(None, "length"))[0].truncated and "If it thinks first" in caplog.text
    assert server.ask((400, '{"error": {"code": "content_filter"}}'))[0].truncated


@pytest.mark.parametrize("fault", [None, (200, "<html>"), said("half", "abort"), (504, "late")])
def test_a_try_that_may_have_been_charged_counts_at_its_most(server, fault):
    assert server.ask(fault, said("fine"))[0].text == "fine"
    assert "2 requests, 124 tokens read and 55 written; 164 of" in spent(Spending())


def test_thinking_that_only_the_total_shows_counts_and_so_does_a_reply_with_no_usage(server):
    body = json.loads(said("a")[1])
    body["usage"]["total_tokens"] = 40
    server.ask((200, json.dumps(body)))
    assert spent(Spending(input_price=1e3, output_price=1e4)).endswith("which cost 0.3100")
    server.ask(said("a", usage=None))
    assert "124 tokens read and 80 written; 164 of" in spent(Spending())


@pytest.mark.parametrize(
    "cap", [{"max_tokens": 1000}, {"max_cost": 0.001, "input_price": 1, "output_price": 1}]
)
def test_a_cap_holds_for_concurrent_requests_and_raising_it_pays_nothing_twice(server, cap):
    def slow(body):
        time.sleep(0.02)
        return said(str(body["seed"]), usage=(60, 40))

    server.respond = slow
    for _ in range(2):
        with pytest.raises(CapReached, match=f"passes spending.{next(iter(cap))}"):
            server.ask(count=20, seed=0, **cap)
        assert len(server.seen) == 9  # a tenth could take 164 tokens, and 100 are left
    texts = [reply.text for reply in server.ask(count=20, seed=0)]
    assert len({*texts}) == len(server.seen) == 20
    assert [reply.text for reply in server.ask(count=20, seed=0, max_tokens=0)] == texts
    assert "20 requests, 1,200 tokens read and 800 written" in spent(Spending())


def test_what_a_killed_process_held_stays_spent_and_only_chat_has_a_cap_by_default():
    Account(Spending(), "url", "local", "completions").hold(Usage(10**7, 0))
    Account(Spending(), "url", "big", "chat").hold(Usage(999_000, 0))
    with pytest.raises(CapReached, match=r"999,000 tokens are spent.*\(1,000,000\)"):
        Account(Spending(), "url", "other", "chat").hold(Usage(1, 1000))
    with pytest.raises(CapReached, match="10,999,000 tokens are spent"):
        Account(Spending(max_tokens=10**7), "url", "local", "completions").hold(Usage(1, 1))


def test_a_cap_that_could_not_hold_is_refused(server):
    with pytest.raises(InputError, match="both input_price and output_price"):
        server.policy(max_cost=1)
    with pytest.raises(InputError, match="absolute path"):
        server.policy(compute={"pool": "gpus"})
    Path("other.db").write_text("not a database, though long enough to be looked at")
    with pytest.raises(InputError, match=r"spending\.ledger: other\.db cannot be used"):
        server.ask(ledger="other.db")
    assert not server.seen


def test_only_our_key_is_sent_and_it_reaches_no_file_log_or_other_server(
    server, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: theirs\nX-Key: theirs")
    server.ask(said(f"your key is {SECRET}"))
    assert server.headers[0]["Authorization"] == f"Bearer {SECRET}"
    with chat_server(None) as other, pytest.raises(InputError, match="status 307"):
        server.ask((307, "", {"Location": f"{other.url}/chat/completions"}))
    monkeypatch.delenv(KEY)
    server.ask(said("fine"))
    assert "Authorization" not in server.headers[-1] and not other.headers
    assert "theirs" not in str(server.headers) and SECRET not in caplog.text
    assert not any(SECRET.encode() in p.read_bytes() for p in Path().rglob("*") if p.is_file())


def test_each_host_gets_only_its_own_key(monkeypatch):
    urls = ["https://a-b.example/v1", "https://a.b.example/v1"]  # neither is contacted
    monkeypatch.setenv(KEY, "shared")
    with pytest.raises(InputError, match=f"{KEY}_A_B_EXAMPLE, {KEY}_A__B_EXAMPLE"):
        check_keys(urls)
    monkeypatch.setenv(f"{KEY}_A__B_EXAMPLE", "own")
    check_keys(urls)
    assert [*map(key_for, urls)] == ["own", "shared"]
