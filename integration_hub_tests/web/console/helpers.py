"""The console on a real socket, with a client that is signed in."""

import re
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import lxml.html

from integration_hub.project import Project
from integration_hub.web.console import new_link
from integration_hub.web.server import serving


@dataclass
class Console:
    project: Project
    url: str  # Of the server, without /console.

    def link(self, name="tester", role="operator"):
        return new_link(self.project, self.url, name, role)

    def stranger(self, **headers):
        """Paths are relative to /console. Like a browser, it follows redirects and names its origin."""
        return httpx.Client(
            base_url=f"{self.url}/console",
            headers={"Origin": self.url} | {name.replace("_", "-"): value for name, value in headers.items()},
            follow_redirects=True,
            trust_env=False,
            timeout=120,
        )

    @contextmanager
    def client(self, name="tester", role="operator"):
        with self.stranger() as client:
            client.get(self.link(name, role))
            yield client


@contextmanager
def console_of(root, only="console"):
    with Project.load(root) as project, serving(project, 0, only=only) as server:
        yield Console(project, server.url)


def parsed(response, status=200):
    assert response.status_code == status, response.text
    return lxml.html.fromstring(response.text)


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def text_of(response, status=200):
    return words(parsed(response, status).find(".//main"))


def rows_of(response):
    return [[words(cell) for cell in row] for row in parsed(response).xpath("//main//tbody/tr")]


def crawl(client, limit=200):
    """Every page and download that links lead to from the overview, by its address."""
    found, waiting = {}, ["/console/"]
    while waiting and len(found) < limit:
        if (path := waiting.pop(0)) not in found:
            found[path] = response = client.get(path.removeprefix("/console"))
            if "html" in response.headers["content-type"]:
                links = lxml.html.fromstring(response.text).xpath("//a/@href")
                waiting += [link for link in links if re.match("/console/", link)]
    return found
