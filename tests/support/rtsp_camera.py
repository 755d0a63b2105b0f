"""Serves a pipeline as H.264: rtsp_camera.py PORT PIPELINE [USER PASSWORD].

With WITH_SOUND in the environment it also sends audio, and with UDP_ONLY it refuses TCP.
With TLS_PEM, the path of a certificate and its key, it serves rtsps://.
"""

import os
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

port, pipeline, *credentials = sys.argv[1:]
Gst.init([])
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
factory = GstRtspServer.RTSPMediaFactory()
audio = "audiotestsrc is-live=true ! alawenc ! rtppcmapay name=pay1"
if "UDP_ONLY" in os.environ:
    factory.set_protocols(GstRtsp.RTSPLowerTrans.UDP)
factory.set_launch(
    f"( {pipeline} ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=15 threads=1 "
    f"! rtph264pay name=pay0 config-interval=-1 {audio if 'WITH_SOUND' in os.environ else ''} )"
)
if credentials or "TLS_PEM" in os.environ:
    role = GstRtspServer.RTSPToken()
    role.set_string("media.factory.role", "viewer")
    authenticator = GstRtspServer.RTSPAuth()
    if credentials:
        authenticator.add_basic(GstRtspServer.RTSPAuth.make_basic(*credentials), role)
    else:
        authenticator.set_default_token(role)
        authenticator.set_tls_certificate(Gio.TlsCertificate.new_from_file(os.environ["TLS_PEM"]))
    server.set_auth(authenticator)
    permissions = "viewer, media.factory.access=true, media.factory.construct=true"
    factory.add_role_from_structure(Gst.Structure.new_from_string(permissions))
server.get_mount_points().add_factory("/camera", factory)
server.attach(None)
GLib.MainLoop().run()
