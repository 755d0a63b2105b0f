"""Drives an ONVIF camera with ContinuousMove, which nearly every PTZ camera supports."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any

from lxml import etree  # type: ignore[import-untyped]
from onvif import ONVIFCamera  # type: ignore[import-untyped]
from zeep import Settings

from edgetrack.control.drivers.driver import STOPPED, Axes, Driver, PositionSample
from edgetrack.utils.addresses import Address
from edgetrack.utils.log import format_error

# The camera stops by itself after this long. Some accept only whole seconds.
_MOVE_TIMEOUT = timedelta(seconds=1)
_REQUEST_TIMEOUT_SECONDS = 1.5
_CONNECT_TIMEOUT_SECONDS = 20.0  # It includes parsing the WSDL files, which is slow on a board.
_POLL_INTERVAL_SECONDS = 0.15
# Some servers' responses are not well formed, and the library's own deserialiser rejects them.
_PARSER = etree.XMLParser(recover=True, resolve_entities=False)


class OnvifDriver(Driver):
    """`profile` is a media profile's token or name. None selects the first with PTZ."""

    refresh_seconds = 0.4
    min_interval_seconds = 0.09

    def __init__(self, address: Address, user: str, password: str, profile: str | None) -> None:
        self.position: PositionSample | None = None
        self._camera: Any = None
        self._poll_task: asyncio.Task[None] | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._run(self._connect(address, user, password, profile), _CONNECT_TIMEOUT_SECONDS)
        except OSError:
            self.close()
            raise

    def move(self, velocity: Axes) -> None:
        if velocity == STOPPED:
            self._run(self._call("Stop", PanTilt=True, Zoom=self.has_zoom))
            return
        pan, tilt, zoom = (round(value, 4) for value in velocity)  # Avoids exponent notation.
        speeds: dict[str, Any] = {"PanTilt": {"x": pan, "y": tilt}}
        if self.has_zoom:
            speeds["Zoom"] = {"x": zoom}
        self._run(self._call("ContinuousMove", Velocity=speeds, Timeout=_MOVE_TIMEOUT))

    def move_to_stored_home(self) -> None:
        self._run(self._call("GotoHomePosition"))

    def close(self) -> None:
        with suppress(OSError):
            self._run(self._disconnect())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(
        self, coroutine: Coroutine[Any, Any, Any], timeout: float = _REQUEST_TIMEOUT_SECONDS
    ) -> None:
        try:
            limited = asyncio.wait_for(coroutine, timeout)
            asyncio.run_coroutine_threadsafe(limited, self._loop).result()
        except asyncio.TimeoutError:
            raise OSError(f"no response within {timeout:g} s") from None
        except Exception as error:  # The library raises those of zeep, aiohttp and lxml too.
            raise OSError(format_error(error)[:200]) from None

    async def _connect(self, address: Address, user: str, password: str, name: str | None) -> None:
        # `nat_override` ignores the hosts that the camera advertises, so only `address` is used.
        self._camera = ONVIFCamera(
            *address[1:], user, password, no_cache=True, adjust_time=True, nat_override=True
        )
        await self._camera.update_xaddrs()
        media = await self._camera.create_media_service()
        profiles = [profile for profile in await media.GetProfiles() if profile.PTZConfiguration]
        matches = [profile for profile in profiles if name in (None, profile.token, profile.Name)]
        if not matches:
            tokens = ", ".join(profile.token for profile in profiles) or "none"
            raise OSError(f"no PTZ profile matches; the camera has: {tokens}")
        self._profile_token = matches[0].token
        self.has_zoom = bool(matches[0].PTZConfiguration.DefaultContinuousZoomVelocitySpace)
        self._service = await self._camera.create_ptz_service()
        self._service.zeep_client.settings = Settings(strict=False, raw_response=True)
        await self._read_position()
        self._poll_task = asyncio.create_task(self._poll_position())

    async def _disconnect(self) -> None:
        if self._poll_task is not None:
            self._poll_task.cancel()
        if self._camera is not None:
            await self._camera.close()

    async def _call(self, operation: str, **arguments: Any) -> Any:
        """Return the root element of the response to a PTZ `operation`."""
        request = {"ProfileToken": self._profile_token, **arguments}
        response = await getattr(self._service, operation)(request)
        root = etree.fromstring(response.content or b"<empty/>", _PARSER)
        if root is None or response.status_code >= 300 or root.find(".//{*}Fault") is not None:
            reason = None if root is None else root.findtext(".//{*}Reason/{*}Text")
            raise OSError(f"{operation} failed: {reason or f'HTTP {response.status_code}'}")
        return root

    async def _read_position(self) -> None:
        start_time = time.monotonic()
        # GetStatus is optional. If the camera is unreachable, the next move reports that.
        with suppress(Exception):
            status = await asyncio.wait_for(self._call("GetStatus"), _REQUEST_TIMEOUT_SECONDS)
            pan_tilt = status.find(".//{*}Position/{*}PanTilt")
            zoom_element = status.find(".//{*}Position/{*}Zoom")
            zoom = 0.0 if zoom_element is None else float(zoom_element.get("x"))
            position = float(pan_tilt.get("x")), float(pan_tilt.get("y")), zoom
            # Other values are in a space of the camera's own, such as degrees.
            if all(abs(value) <= 1 for value in position):
                self.position = PositionSample((start_time + time.monotonic()) / 2, position)

    async def _poll_position(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            await self._read_position()
