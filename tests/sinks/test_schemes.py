import subprocess
import sys

from edgetrack.sinks.schemes import parse_endpoints


def test_parse_endpoints_equivalent_urls_are_merged_in_priority_order():
    urls = ["mqtt://127.0.0.1", "udp://127.0.0.1:5005", "mqtt://127.0.0.1:1883/edgetrack/"]
    endpoint_urls = [str(endpoint) for endpoint in parse_endpoints(urls)]
    assert endpoint_urls == ["udp://127.0.0.1:5005", "mqtt://127.0.0.1:1883/edgetrack"]


def test_parse_endpoint_imports_no_unused_library():
    script = (
        "import sys, edgetrack.sinks.schemes as schemes\n"
        "schemes.parse_endpoint('udp://127.0.0.1:5005')\n"
        "print(*{'paho', 'numpy', 'cv2', 'hmac'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []
