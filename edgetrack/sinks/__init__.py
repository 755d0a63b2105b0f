"""Result sinks and command transports. Each imports its library only when it is used."""
