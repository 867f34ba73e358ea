"""Which browser to drive. Light enough to ask at every start."""

import os
import shutil

from famulus.core.config import Config
from famulus.support.extras import MissingExtra, is_installed

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "brave-browser", "microsoft-edge")
_MAC_APPS = ("Chromium", "Google Chrome", "Brave Browser", "Microsoft Edge")


def cdp_url(config: Config) -> str:
    return config.settings.browser.cdp_url or config.env.get("BROWSER_CDP_URL", "")


def executable(config: Config) -> str | None:
    path = config.env.get("PATH", os.defpath)
    if named := config.settings.browser.executable:
        return shutil.which(os.path.expanduser(named), path=path)  # noqa: PTH111
    names = (*_PROGRAMS, *(f"/Applications/{app}.app/Contents/MacOS/{app}" for app in _MAC_APPS))
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def missing(config: Config) -> str:
    if not is_installed("playwright"):
        return str(MissingExtra("browser"))
    if cdp_url(config) or executable(config):
        return ""
    if named := config.settings.browser.executable:
        return f"browser.executable is {named}, which is not a program. Correct it."
    return "Install Chromium or Chrome, or set browser.executable or browser.cdp_url."
