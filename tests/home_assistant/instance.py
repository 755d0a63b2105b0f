"""Runs Home Assistant with its MQTT integration, and prints each state change as JSON.

Usage, with Home Assistant's own Python: instance.py CONFIG_DIRECTORY BROKER_PORT TRIGGER_YAML
"""

import asyncio
import base64
import json
import logging
import sys

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import image
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import parse_yaml


def print_json(**fields):
    print(json.dumps(fields, default=str), flush=True)


async def run_instance(config_directory, broker_port, trigger_yaml):
    hass = core.HomeAssistant(config_directory)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])

    async def print_state(event):
        entity_id, state = event.data["entity_id"], event.data["new_state"]
        if state is None:
            return
        fields = dict(state.attributes)
        if state.domain == "image" and state.state not in ("unknown", "unavailable"):
            content = await hass.data[image.DATA_COMPONENT].get_entity(entity_id).async_image()
            fields["image"] = base64.b64encode(content).decode()
        print_json(**fields, entity_id=entity_id, state=state.state)

    hass.bus.async_listen("state_changed", print_state)
    hass.bus.async_listen("triggered", lambda _: print_json(entity_id="trigger", state="fired"))
    automation = parse_yaml(trigger_yaml) | {"actions": [{"event": "triggered"}]}
    config = {"http": {"server_host": "127.0.0.1"}, "automation": [automation]}
    for domain in ("homeassistant", "http", "mqtt"):
        assert await async_setup_component(hass, domain, config), domain
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    await hass.config_entries.flow.async_configure(
        flow["flow_id"], {"broker": "127.0.0.1", "port": int(broker_port)}
    )
    assert await async_setup_component(hass, "automation", config)
    await hass.async_start()
    await hass.async_block_till_done()
    print_json(entity_id="instance", state="ready")
    await asyncio.Event().wait()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(run_instance(*sys.argv[1:]))
