"""`vgmc presets`."""

from typing import Annotated

import typer


def command(
    preset: Annotated[
        str | None, typer.Argument(metavar="[NAME|FILE]", description="Check this one and show it.")
    ] = None,
    parameters: Annotated[
        bool, typer.Option("--parameters", description="List the parameters of presets and --set.")
    ] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", description="List the parameters as a Markdown page.")
    ] = False,
) -> None:
    """List the presets, or show one."""
    from vgmc.settings import reference

    if markdown:
        typer.echo(reference.format_markdown(), nl=False)
    elif parameters:
        for heading, rows in reference.build_sections().items():
            typer.echo(f"{heading}\n")
            for name, default, values, meaning in rows:
                typer.echo(f"  {name} = {default}  ({values})\n      {meaning}")
            typer.echo()
    elif preset is None:
        _print_presets()
    else:
        _print_preset(preset)


def _print_presets() -> None:
    from vgmc.files import get_user_directory
    from vgmc.settings.presets import describe_presets

    presets = describe_presets()
    for name, description in presets.items():
        typer.echo(f"{name:{max(map(len, presets))}}  {description}".rstrip())
    typer.echo(f"\nPlay one with `vgmc run --preset NAME`. Your own are kept in {get_user_directory('presets')}")


def _print_preset(name_or_path: str) -> None:
    from vgmc.redaction import strip_urls
    from vgmc.settings.presets import format_preset, load_preset

    preset = load_preset(name_or_path)
    typer.echo(strip_urls(format_preset(preset.values, preset.description, preset.examples or ())), nl=False)
    typer.echo(f"# {preset.path}", err=True)
