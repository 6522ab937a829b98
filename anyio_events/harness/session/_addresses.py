"""Takes addresses out of an error before it is stored. No I/O.

A session doesn't know where its model is, and a server may quote any part of that address. So everything that has the
shape of one goes, even a link to a vendor's help. The reply that the run returns keeps the whole text.
"""

import re

_REST = r"""(?:[^\s"'`<>]*[^\s"'`<>.,;:!?)\\])?"""  # up to a space or a quote, without the sentence's punctuation
# Errors also name fields, such as messages.0.content, so a name with no port counts only if it ends as hosts do.
_ENDINGS = (
    "com|net|org|edu|gov|mil|info|biz|app|dev|cloud|run|site|tech|xyz|goog|aws|"
    "internal|intranet|corp|lan|home|local|localdomain|localhost|svc|test|example|invalid|(?!id)[a-z]{2}"
)
_ADDRESS = re.compile(
    rf"""(?<![\w.+%-]) (?:
        [a-z][a-z0-9+]*+ (?: :// | :\\/\\/ | %3A%2F%2F ) {_REST}                      # a URL, perhaps escaped
      | (?: (?P<host> [a-z0-9][\w.-]*+ ) : \d{{2,5}} (?!\w|:\d)                      # a host and a port
          | \[ [0-9a-f]*+ : [\w:.%]++ \] (?: :\d+ )?                                  # IPv6
          | \d{{1,3}} (?: \.\d{{1,3}} ){{3}} (?!\w)                                   # IPv4
          | (?: (?: [a-z0-9][\w-]*+ \. )+ (?:{_ENDINGS}) | localhost ) (?![\w-]|\.\w) # a host
        ) (?: / {_REST} )?
      | (?<![/<\]\\]) \\?/ [\w.%-]++ \\?/ {_REST}                                     # a path
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def without_addresses(error: str) -> str:
    hosts = set()

    def replace(found: re.Match[str]) -> str:
        if (host := found["host"]) and re.fullmatch(r"[\d-]+(T\d+)?", host):
            return found[0]  # a time of day
        hosts.add(host)
        return "[address]"

    error = _ADDRESS.sub(replace, error)
    # A failed TLS handshake names the host again, in quotes, and that may be a single word.
    return re.sub(r"'([\w.-]+)'", lambda quoted: "'[address]'" if quoted[1] in hosts else quoted[0], error)
