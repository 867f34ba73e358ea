"""Finding, reading and writing skills."""

import asyncio
from typing import Annotated, Literal

from famulus.core.errors import Refused
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import HIDDEN, Output, tool
from famulus.support.text import one_line

_LISTED, _FOUND, _PROBLEMS = 50, 10, 10


@tool("skills", effect="read", advanced=True)
async def skills_list(ctx: ToolContext, query: str = "", category: Annotated[str, HIDDEN] = "") -> str:
    """Search all skills, listed or not, by what you want to do."""
    from famulus.features.skills.library import Library
    from famulus.features.skills.matching import search

    library, tools = Library(ctx.config), await ctx.session.tools()
    names = {*tools, *(tool.toolset for tool in tools.values())}
    skills = [skill for skill in await asyncio.to_thread(library.enabled) if skill.suits(names)]
    categories = ", ".join(sorted({skill.category for skill in skills if skill.category})[:_LISTED])
    if category:
        skills = [skill for skill in skills if f"{skill.category}/".lower().startswith(f"{category.lower()}/")]
    if query.strip():
        skills = (await asyncio.to_thread(search, skills, query))[:_FOUND]
    lines = [f"- {skill.name}: {one_line(skill.description, 160)}" for skill in skills[:_LISTED]]
    if not skills:
        lines.append("No skill matches. Try other words, or go on without one.")
    if len(skills) > _LISTED:
        lines.append(f"And {len(skills) - _LISTED:,} more. Narrow it with query, or category ({categories or 'none'}).")
    if not query.strip():
        problems = (await asyncio.to_thread(library.catalog)).problems
        lines += [f"Not loaded: {problem.reason}" for problem in problems[:_PROBLEMS]]
    return "\n".join(lines)


@tool("skills", effect="read", paged=True, advanced=True)
async def skill_view(ctx: ToolContext, name: str, file_path: str = "") -> str:
    """Load a skill's instructions, or one of its files."""
    from famulus.features.skills import loading

    skill = await loading.usable(ctx.session, name)
    if not (skill.for_model or file_path):
        raise Refused(f"Only the user can start this skill, with /{skill.name}.")
    return await (loading.load_file(ctx.session, skill, file_path) if file_path else loading.load(ctx.session, skill))


@tool("skills", advanced=True)
async def skill_manage(
    ctx: ToolContext,
    action: Literal["create", "patch", "edit", "delete", "write_file", "remove_file"],
    name: str,
    content: str | None = None,
    old_string: str = "",
    new_string: str | None = None,
    file_path: str = "",
    file_content: Annotated[str | None, HIDDEN] = None,
    replace_all: Annotated[bool, HIDDEN] = False,
    category: Annotated[str, HIDDEN] = "",
    absorbed_into: Annotated[str, HIDDEN] = "",
    distinct: Annotated[bool, HIDDEN] = False,
) -> Output:
    """Save a method that worked as a skill, or fix one. For create and edit, content is the whole SKILL.md: YAML
    frontmatter with name and a description that says when to use it (your index shows its first 60 characters),
    then steps and pitfalls. patch replaces old_string. write_file puts content in file_path. A change must pass
    its scripts/check.sh, if it has one.
    """
    from famulus.features.skills import changes
    from famulus.features.skills.edits import Edit
    from famulus.features.skills.library import Library

    if ctx.principal.id != ctx.config.person and not ctx.config.is_owners:
        raise Refused("This conversation is not one person's, so it keeps no skills. Make it in a direct chat.")
    content = content if file_content is None else file_content
    edit = Edit(
        action, name, content, old_string, new_string, replace_all, file_path, category, absorbed_into, distinct
    )
    learner = await changes.learner_in(ctx.session, "agent", for_owner=ctx.principal.id == ctx.config.person)
    changed = await changes.change(Library(ctx.config), learner, [edit])
    return Output(str(changed), diff=changed.diff)


def register(registry: Registry) -> None:
    registry.add(skills_list, skill_view, skill_manage)
