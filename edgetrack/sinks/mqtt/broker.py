"""A broker's connection settings: address, topics, credentials and TLS."""

import os
import ssl

from edgetrack.sinks.endpoint import Credentials
from edgetrack.utils.addresses import Address
from edgetrack.utils.log import format_error
from edgetrack.utils.secrets import read_secret


class BrokerSettings:
    """Reads the files in `credentials`. Raises ValueError if one is unusable."""

    def __init__(
        self, address: Address, prefix: str, user: str | None, credentials: Credentials
    ) -> None:
        password_file, ca_file = credentials.mqtt_password_file, credentials.mqtt_ca_file
        cert_file, key_file = credentials.mqtt_cert_file, credentials.mqtt_key_file
        uses_tls = address.scheme == "mqtts"
        self.address = address
        self.user = user
        self.password = read_secret("EDGETRACK_MQTT_PASSWORD", password_file)
        # Constant across reconnects, so the broker publishes the old session's will first.
        self.client_id = credentials.mqtt_client_id or f"edgetrack{os.urandom(6).hex()}"
        self.prefix = prefix
        if password_file is not None and user is None:
            raise ValueError(f"{self}: a password needs a user, as in mqtt://USER@HOST")
        if key_file is not None and cert_file is None:
            raise ValueError(f"{self}: a key needs its certificate: give --mqtt-cert-file")
        if (ca_file or cert_file) and not uses_tls:
            option = "CA file" if ca_file else "certificate"
            raise ValueError(f"{self}: a {option} is given, but only mqtts:// uses TLS")
        try:
            self.tls_context = ssl.create_default_context(cafile=ca_file) if uses_tls else None
        except OSError as error:
            raise ValueError(f"cannot use the CA file {ca_file}: {format_error(error)}") from None
        if self.tls_context is not None and cert_file is not None:
            try:
                # With no password OpenSSL would prompt for one.
                self.tls_context.load_cert_chain(cert_file, key_file, password="")
            except OSError as error:
                mismatch = "both must be PEM, belong together and have no passphrase"
                cause = mismatch if isinstance(error, ssl.SSLError) else format_error(error)
                files = f"the certificate {cert_file} with the key in {key_file or cert_file}"
                raise ValueError(f"cannot use {files}: {cause}") from None

    def __str__(self) -> str:
        return f"{self.address}/{self.prefix}"

    def get_topic(self, subtopic: str) -> str:
        """Return the full topic, PREFIX/`subtopic`."""
        return f"{self.prefix}/{subtopic}"
