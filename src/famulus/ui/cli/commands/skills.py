"""List, install and share skills, and see or undo what was learned."""

from famulus.ui.cli import skill_hub
from famulus.ui.cli.frame import Verbs

command = Verbs("skills", commands=skill_hub.COMMANDS)
