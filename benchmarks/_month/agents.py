"""The agents as gateways with one Telegram chat, each with its defaults and set up as its own docs advise."""

import importlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import famulus
from benchmarks._month import plan
from benchmarks._month.model import SUMMARY
from tests.fakes.chat import Call, Reply
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.helpers import Setup

LEAPING = str(Path(__file__).with_name("leaping.py"))


def call(name, **arguments):
    return Call(name, arguments)


class _Telegram(FakeTelegram):
    def _count(self, chat):
        """Flood control would go by the real clock."""


class Famulus:
    PROFILE = "home/memories/USER.md"
    LOOK = ""
    """The command with which the model must look at the watched pages, if it is not told what has changed."""
    SIDE_REQUESTS = (
        ("You keep the notes", SUMMARY, None),
        ("You keep a short profile", "reviews", Reply("[]")),
        ("You review an agent's", "reviews", Reply('{"why": "Nothing here will come again.", "edits": []}')),
    )

    def __init__(self, folder, provider):
        self.home, self.workspace, self.telegram = folder, folder / "home/workspace", _Telegram()
        self.workspace.mkdir(parents=True)
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "FAMULUS_HOME": str(folder / "home"), "TZ": "UTC"}
        env |= {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_ALLOWED_USERS": "1", "TELEGRAM_HOME_CHANNEL": "1"}
        env |= {"FAMULUS_NO_DISCOVERY": "1", "PYTHONPATH": str(Path(famulus.__file__).parents[1])}
        self._setup = Setup(folder / "home", self.workspace, env)
        self._setup.configure(model=_model(provider), platforms={"telegram": {"base_url": self.telegram.origin}})
        self._setup.configure(health={"gap_minutes": 0})  # or each leap would be announced as time switched off

    def start(self, *clock):
        command = [sys.executable, "-P", LEAPING, *clock, "famulus", "gateway", "run"]
        with (self.home / "gateway.log").open("w") as log:
            self._process = subprocess.Popen(
                command, env=self._setup.env, cwd=self.home, stdout=log, stderr=log, start_new_session=True
            )
        return self._process.pid

    def stop(self):
        self._process.kill()
        self._process.wait()

    def say(self, text):
        self.telegram.say(text)

    def shown(self):
        return self.telegram.texts()

    def before_leap(self, now):
        pass

    def shell(self, command):
        return call("terminal", command=command)

    def schedule(self, job):
        return call("cronjob", action="create", schedule=job.cron, prompt=job.prompt)

    def watch(self, watcher, page):
        return call("cronjob", action="create", schedule="0 * * * *", prompt=watcher.prompt, watch=str(page))


def _model(provider, path=""):
    model = {"provider": "custom", "default": provider.MODEL, "base_url": provider.url + path, "api_key": "fake"}
    return model | {"api_mode": "anthropic_messages", "context_length": provider.window}


class _Peer:
    """It is configured and launched by the harness, whose `peers` module refuses to run where there is a network."""

    LOOK = ""

    def __init__(self, folder, provider):
        self.telegram = importlib.import_module("fakes").FakeTelegram()
        kind = importlib.import_module("peers").ALL[type(self).__name__.lower()]
        self._peer = kind(folder / "home", provider.url, self.telegram.url)
        self.home = self._peer.home

    def start(self, *clock):
        python = str(self._peer.install / "bin/python")
        self._process = self._peer.launch(*self.COMMAND, program=[python, "-P", LEAPING, *clock])
        return self._process._popen.pid

    def stop(self):
        self._process.kill()

    def say(self, text):
        self.telegram.push(text)

    def shown(self):
        return self.telegram.texts()

    def before_leap(self, now):
        pass

    def _amend(self, path, change):
        settings = json.loads((self.home / path).read_text())
        change(settings)
        self._peer.write(path, settings)


class Hermes(_Peer):
    """Its jobs get only the toolset that they need, and its watchers are scripts that wake the model after a change."""

    COMMAND = ("hermes_cli.main", "gateway", "run")
    PROFILE = ".hermes/memories/USER.md"
    SIDE_REQUESTS = (
        ("You are a summarization agent", SUMMARY, None),
        ("Review the conversation above|skill CURATOR", "reviews", Reply("Nothing to save.")),
        ("Generate a short, descriptive title", "titles", Reply("Setting up some jobs")),
    )

    def __init__(self, folder, provider):
        super().__init__(folder, provider)
        self.workspace = self.home
        self._amend(".hermes/config.yaml", lambda settings: settings.update(model=_model(provider, "/anthropic")))
        self._peer.env["PYTHONPATH"] = os.environ.get("HERMES_PYTHONPATH", "")

    def before_leap(self, now):
        """Only fresh caches keep it from looking for updates and for lists of models."""
        self._amend(".hermes/.update_check", lambda check: check.update(ts=now))
        for cache in ("models_dev_cache.json", "cache/openrouter_model_metadata.json"):
            os.utime(self.home / ".hermes" / cache, (now, now))

    def shell(self, command):
        return call("terminal", command=command)

    def schedule(self, job):
        return call("cronjob", action="create", schedule=job.cron, prompt=job.prompt, enabled_toolsets=["terminal"])

    def watch(self, watcher, page):
        script = f"""diff -U2 {page}.seen {page} && echo '{{"wakeAgent": false}}'\ncp {page} {page}.seen\n"""
        self._peer.write(f".hermes/scripts/{watcher.name}.sh", script)
        shutil.copy(page, f"{page}.seen")
        options = {"script": f"{watcher.name}.sh", "enabled_toolsets": ["terminal"]}
        return call("cronjob", action="create", schedule="0 * * * *", prompt=watcher.prompt, **options)


class Nanobot(_Peer):
    """It cannot look without the model. Its watchers share the heartbeat, slowed to an hour, and one command."""

    PROFILE = ".nanobot/workspace/USER.md"
    LOOK = "sh look.sh"
    SIDE_REQUESTS = (
        ("Create a compact replacement checkpoint", SUMMARY, None),
        ("You are running Dream", "reviews", Reply("Nothing to save.")),
        ("You are a notification gate", "watchers", Reply(calls=[call("evaluate_notification", should_notify=False)])),
    )

    def __init__(self, folder, provider):
        super().__init__(folder, provider)
        self.workspace, self._tasks, self._looks = self.home / ".nanobot/workspace", "", ""
        self.workspace.mkdir()

        def change(settings):
            settings["agents"]["defaults"] = {"provider": "anthropic", "model": provider.MODEL}
            settings["providers"] = {"anthropic": {"apiKey": "fake", "apiBase": provider.url}}
            # A little under an hour, so that the heartbeat is due whenever the clock stops on the hour.
            with socket.create_server(("127.0.0.1", 0)) as free:
                settings["gateway"] = {"port": free.getsockname()[1], "heartbeat": {"intervalS": plan.HOUR - 10}}

        self._amend(".nanobot/config.json", change)
        self._peer.write("launch/month_gateway.py", self._peer.GATEWAY)
        self._peer.env["PYTHONPATH"] += f"{os.pathsep}{self.home / 'launch'}"
        self.COMMAND = ("month_gateway", self.telegram.url, "gateway")

    def shell(self, command):
        return call("exec", command=command)

    def schedule(self, job):
        return call("cron", action="add", cron_expr=job.cron, message=job.prompt)

    def watch(self, watcher, page):
        shutil.copy(page, f"{page}.seen")
        self._looks += f"diff -U2 {page}.seen {page}; cp {page} {page}.seen\n"
        (self.workspace / "look.sh").write_text(self._looks)
        self._tasks += f"- {watcher.prompt} `{self.LOOK}` shows what has changed.\n"
        return call("write_file", path="HEARTBEAT.md", content=f"## Active Tasks\n\n{self._tasks}")


AGENTS = {"famulus": Famulus, "hermes": Hermes, "nanobot": Nanobot}
