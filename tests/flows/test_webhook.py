"""What the webhook hears, on a receiver of our own."""

import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import servers
from flow_tables import countries, members
from pydantic import SecretStr

from rowloom.tasks import home, webhook

TOKEN = "T0-made-up-7c1e"
PUBLIC = {"countries": {"public": True}}


@pytest.fixture
def hook(monkeypatch):
    """Its `url`, the `notices` that it got, and the `answers` that it gives before it gives 200."""
    hook = SimpleNamespace(notices=[], answers=[])

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["Content-Type"]) == (f"/{TOKEN}", "application/json")
            hook.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(hook.answers.pop(0) if hook.answers else 200)
            self.end_headers()

    def heard():
        notices, hook.notices = hook.notices, []
        return {notice["event"]: notice["message"] for notice in notices}

    monkeypatch.setattr(webhook, "PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        hook.url, hook.heard = f"http://127.0.0.1:{server.server_port}/{TOKEN}", heard
        monkeypatch.setenv("HOOK", hook.url)
        yield hook
        server.shutdown()


def test_it_hears_once_of_what_needs_a_person_and_not_of_good_nights(shop, hook, caplog):
    caplog.set_level(logging.DEBUG)
    shop.configure(webhook="${HOOK}")
    printed = shop.night(countries=countries(), status=4)
    assert "reference data" in hook.heard()["needs a decision"]
    shop.configure(webhook="${HOOK}", tables=PUBLIC)
    printed += shop.night() + shop.night()
    assert not hook.heard()

    shop.configure(webhook="${HOOK}", tables=PUBLIC, promotion="manual")
    wider = countries().assign(capital="Zorvik", country=["Arland", "Borovia", "Crestia"])
    hook.answers = [503] * 6
    printed += shop.night(countries=wider)
    assert len(hook.notices) == 6 and "did not take the notice 'waiting' (HTTP 503)" in printed and hook.heard()
    printed += shop.night()
    heard = hook.heard()
    assert heard.keys() == {"waiting", "left out"} and "countries.capital" in heard["left out"]
    printed += shop.night(countries=wider.assign(area=1.0))
    assert hook.heard()["left out"].startswith("New in the source, and left out: countries.area.\nTo use it")

    state = json.loads((shop.private / "state.json").read_text())
    state["runs"][-1]["status"] = "running"
    (shop.private / "state.json").write_text(json.dumps(state))
    printed += shop.night(countries=wider.drop(columns="code"), status=3)
    assert [notice["event"] for notice in hook.notices] == ["killed", "broken contract"]
    assert "'code' is gone" in (message := hook.heard()["broken contract"]) and "accept_changes" in message
    printed += shop.night(status=3)
    assert hook.heard().keys() == {"broken contract"}

    kept = [path.read_bytes() for path in shop.folder.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in blob for blob in [printed.encode(), caplog.text.encode(), *kept])


def test_it_hears_of_a_refusal_and_of_no_real_value(shop, hook, copier):
    shop.configure(webhook="${HOOK}", generators=copier[1])
    shop.night(members=members(600), status=4)
    [notice] = hook.notices
    assert (notice["event"], notice["pipeline"]) == ("refused", "shop") and notice["run"] in notice["message"]
    assert "rowloom clear" in notice["text"] and "quellmail" not in json.dumps(notice)


def test_it_hears_of_failures_before_the_lock_is_taken(offline, hook, monkeypatch):
    def failure(settings):
        (offline.folder / "rowloom.yaml").write_text(f"name: shop\nwebhook: ${{HOOK}}\ndestination: out\n{settings}")
        assert offline("run", "rowloom.yaml").status
        return hook.heard()["failed"]

    assert "NOT_SET_ANYWHERE is not set" in failure("source: ${NOT_SET_ANYWHERE}")
    assert "efort: unknown key" in failure("source: a.csv\nefort: quick")
    assert "overlaps the source" in failure("source: out")
    monkeypatch.setattr(home, "LOCK_PATIENCE", 0)
    with home.open_pipeline(offline.folder / ".rowloom", "shop"):
        assert "already running" in failure("source: a.csv")


@pytest.mark.parametrize(
    ("answers", "tries", "is_taken"), [([500, 429], 3, True), ([404], 1, False), ([302], 1, False)]
)
def test_only_a_passing_fault_is_tried_again(hook, answers, tries, is_taken):
    hook.answers = answers
    assert webhook.Webhook(SecretStr(hook.url), "shop").send("failed", "") == is_taken and len(hook.notices) == tries


def test_a_receiver_that_is_down_is_named_without_its_url(hook, capsys):
    with servers.unanswered_port() as port:
        assert not webhook.Webhook(SecretStr(f"http://127.0.0.1:{port}/{TOKEN}"), "shop").send("failed", "")
    assert capsys.readouterr().err == "rowloom: The webhook did not take the notice 'failed' (ConnectError).\n"


def test_a_name_stays_text_in_a_chat(hook):
    message = "Table '``` <!channel> <https://x.test|here> R&D'" + "." * 50_000
    webhook.Webhook(SecretStr(hook.url), "shop").send("failed", message)
    [notice] = hook.notices
    heading, block, end = notice["text"].split("```")
    assert (heading, end, notice["message"]) == ("rowloom: failed\n", "", message) and len(block) < 4_000
    assert "&lt;!channel&gt; &lt;https://x.test|here&gt; R&amp;D" in block
