"""The Link header of RFC 8288.

httpx's reader cuts an address at a semicolon, and drops `rel` after a parameter that holds `=`. Either
would end a list early without a word.
"""

import re

import httpx

_PARAMETER = re.compile(r';\s*+([^\s=;,]*+)\s*+(?:=\s*+("(?:[^"\\]|\\.)*+"|[^;,]*+))?\s*+')
_LINK = re.compile(rf"<([^<>]*+)>\s*+((?:{_PARAMETER.pattern})*+)")


def links_in(header: str, base: httpx.URL) -> dict[str, str]:
    """Full addresses, by relation in lower case."""
    links: dict[str, str] = {}
    for link in _LINK.finditer(header):
        try:
            address = str(base.join(link[1].strip()))
        except httpx.InvalidURL, ValueError:
            address = link[1]  # It fails when it is followed.
        relations = next((value for name, value in _PARAMETER.findall(link[2]) if name.lower() == "rel"), "")
        for relation in relations.strip(" \"'").lower().split():
            links.setdefault(relation, address)
    return links
