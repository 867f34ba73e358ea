"""One module for each page: its data, and the changes that it offers."""

from famulus.ui.dashboard.pages import (
    activity,
    chat,
    history,
    jobs,
    logs,
    memory,
    operations,
    overview,
    pairing,
    settings,
    skills,
    usage,
)

ALL = (
    *(
        page.routes
        for page in (overview, chat, history, activity, memory, skills, jobs, usage, pairing, settings, logs)
    ),
    overview.owners,
    activity.owners,
    operations.routes,
)
