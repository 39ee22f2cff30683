"""Handles the method that serves the gateway over HTTP."""

from roost_protocol.events import Info
from roost_protocol.methods.gateway import ServeGateway
from roostd.events import event_line
from roostd.fronts.api.dispatch import Request, handler
from roostd.rpc import refusals
lazy from roostd.fronts.http.site import Site


@handler
def serve_gateway(request: Request, params: ServeGateway) -> None:
    connection = request.connection

    def pass_on(note: Info) -> None:
        connection.channel.send_event(event_line(note))

    site = Site(connection.daemon, connection.channel.pid, params, pass_on)

    async def run() -> None:
        try:
            await site.run(lambda path: request.reply({"socket": path}))
        except OSError as error:
            connection.refuse(request.key, refusals.for_error(params.method, error))

    connection.tasks.start(run())
