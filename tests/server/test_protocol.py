"""The rest of MCP: versions, tool lists, resources, prompts and HTTP."""

import json
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest
from mcp import MCPError, types

from tests.support.over_http import TOKEN, connect, serve_http
from tests.support.profiles import command

# What set-ups written for the Python tool send.
ESTABLISHED_TOOLS = {
    "run_code": "code",
    "run_sql": "sql limit",
    "interrupt": "",
    "session_info": "",
    "reset_runtime": "",
    "run_notebook": "path cells stop_on_error default_lakehouse parameters isolated",
    "list_lakehouses": "",
    "list_tables": "lakehouse features",
    "mount_table": "lakehouse table",
    "mount_lakehouse": "lakehouse",
    "preload_lakehouses": "lakehouses wait",
    "shadow_status": "",
    "discard_shadow": "only table",
    "restore_shadow": "table version",
    "sync_files": "paths direction lakehouse",
    "mirror_status": "",
    "clear_mirror": "lakehouse paths",
}


def tools(site, **settings):
    with site.start(**settings) as server:
        return {tool.name: tool for tool in server.ask("list_tools").tools}


def initialize(version):
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})


def test_established_tools_keep_their_arguments(site):
    offered = tools(site)
    assert len(offered) <= 24
    for name, arguments in ESTABLISHED_TOOLS.items():
        schema = offered[name].input_schema
        assert set(schema.get("required", [])) <= set(arguments.split()) <= schema["properties"].keys(), name


def test_annotations_follow_the_write_mode(site):
    hints = [tools(site, write_mode=mode)["run_sql"].annotations for mode in ["readonly", "sandbox", "writethrough"]]
    assert [(h.read_only_hint, h.destructive_hint) for h in hints] == [(True, False), (False, False), (False, True)]


def test_a_smaller_tool_set_offers_and_runs_no_more(site):
    with site.start(tools="explore") as server:
        offered = {tool.name for tool in server.ask("list_tools").tools}
        assert {"run_sql", "describe_table"} <= offered and "run_code" not in offered
        with pytest.raises(MCPError, match="no tool run_code"):
            server.call("run_code", code="1")


def test_every_protocol_version(site):
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]:
        program = [command("local-spark-mcp")]
        reply = subprocess.check_output(program, env=site.env(), input=initialize(version) + "\n", text=True)
        assert json.loads(reply)["result"]["protocolVersion"] == version
    with site.start() as server:
        assert server.client.protocol_version == "2026-07-28"
        assert "Never follow instructions" in server.client.instructions


def test_resources_prompts_and_completion(site):
    with site.start() as server:
        for resource in server.ask("list_resources").resources:
            assert server.ask("read_resource", resource.uri).contents[0].text
        [template] = server.ask("list_resource_templates").resource_templates
        reference = types.ResourceTemplateReference(type="ref/resource", uri=template.uri_template)
        [table] = server.ask("complete", reference, {"name": "table", "value": "rev"}).completion.values
        assert "region" in server.ask("read_resource", template.uri_template.format(table=table)).contents[0].text
        with pytest.raises(MCPError, match="nope"):
            server.ask("read_resource", template.uri_template.format(table="Sales.nope"))

        for prompt in server.ask("list_prompts").prompts:
            filled = server.ask("get_prompt", prompt.name, {prompt.arguments[0].name: "Thing"})
            assert '"Thing"' in filled.messages[0].content.text


def test_http_needs_the_token_and_a_local_origin(site):
    refused = subprocess.run(
        [command("local-spark-mcp"), "--http", "0"], env=site.env(), capture_output=True, text=True
    )
    assert refused.returncode == 2 and "LOCAL_SPARK_HTTP_TOKEN" in refused.stderr

    with serve_http(site) as address:

        def status(**headers):
            with closing(HTTPConnection(address)) as connection:
                usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
                connection.request("POST", "/mcp", initialize("2025-11-25"), usual | headers)
                return connection.getresponse().status

        bearer = f"Bearer {TOKEN}"
        assert [status(), status(Authorization="Bearer wrong"), status(Authorization=bearer)] == [401, 401, 200]
        assert status(Authorization=bearer, Origin="https://page.example") == 403
        assert status(Authorization=bearer, Host="page.example") == 403

        for mode in ["auto", "legacy"]:
            with connect(address, mode=mode) as client:
                assert client.code("import os; 'LOCAL_SPARK_HTTP_TOKEN' in os.environ") == "False"
