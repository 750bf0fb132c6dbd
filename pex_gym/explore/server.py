"""What the explorer's two pages share."""

import contextlib
import io
from typing import Any

import viser


def serve(host: str, port: int, target: str, up: Any, eye: tuple[float, float, float]) -> tuple[viser.ViserServer, str]:
    """Start a page whose 3D view looks at the origin from `eye`, and return it with its address."""
    with contextlib.redirect_stdout(io.StringIO()):  # its banner
        server = viser.ViserServer(host, port, label="pex explore", verbose=False)
    server.gui.configure_theme(
        show_share_button=False, show_logo=False, control_width="large"
    )  # sharing opens a tunnel
    server.scene.set_up_direction(up)
    server.initial_camera.position, server.initial_camera.look_at, server.initial_camera.up = eye, (0, 0, 0), up
    # Names and results go in text boxes, never in Markdown, which would interpret them.
    server.gui.add_text("Target", target, disabled=True)
    return server, f"http://{host}:{server.get_port()}"
