"""One module for each page: its data, and the changes that it offers."""

from famulus.ui.dashboard.pages import (
    access,
    activity,
    chat,
    connections,
    history,
    inbox,
    jobs,
    logs,
    memory,
    model_setup,
    operations,
    overview,
    pairing,
    settings,
    skills,
    usage,
)

ALL = (
    *(page.routes for page in (overview, chat, inbox, history, activity, memory, skills, jobs, usage)),
    *(page.routes for page in (connections, model_setup, access, pairing, settings, logs, operations)),
    *(page.owners for page in (overview, inbox, activity, access)),
)
