"""`knnd serve`. Its options are the fields of the server's configuration."""

from knnd.errors import InvalidInputError


def serve(words: list[str]) -> None:
    """Run the service."""
    from pydantic import ValidationError
    from pydantic_settings import CliSettingsSource, SettingsError

    from knnd.server.config import ServerConfig

    options: CliSettingsSource[object] = CliSettingsSource(
        ServerConfig,
        cli_prog_name="knnd serve",
        cli_kebab_case=True,
        cli_implicit_flags="toggle",
        cli_hide_none_type=True,
        cli_show_env_vars=True,
        cli_exit_on_error=False,
    )
    try:
        config = ServerConfig(_cli_settings_source=options(args=words))
    except SettingsError as error:
        raise InvalidInputError(str(error)) from None
    except ValidationError as error:
        # Pydantic's own message would echo the input, and with it the API key.
        first = error.errors()[0]
        raise InvalidInputError(": ".join([*map(str, first["loc"]), first["msg"]])) from None

    from knnd.server import run

    run.serve(config)
