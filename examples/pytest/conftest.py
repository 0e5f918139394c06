"""A fixture that records each test as a run, and fails the test on that run's findings."""

import os
import socket
import subprocess
import time
import uuid
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

RULES = Path(__file__).with_name("rules.toml")
RUNPROOF = pytest.StashKey[tuple[list[str], TracerProvider]]()


@pytest.fixture(scope="session", autouse=True)
def receiver(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[None]:
    """Serves a new store, and sends this process's spans to it."""
    store = tmp_path_factory.mktemp("store")
    runproof = [os.environ.get("RUNPROOF", "runproof"), "--store", str(store)]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([*runproof, "serve", "--http", str(port), "--grpc", "0"])
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.05)
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    pytestconfig.stash[RUNPROOF] = (runproof, provider)
    yield
    provider.shutdown()
    server.terminate()
    server.wait()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Makes each test one run, and checks it once its spans are stored."""
    runproof, provider = item.config.stash[RUNPROOF]
    run = f"{item.name}-{uuid.uuid4().hex[:8]}"
    tracer = provider.get_tracer("tests")
    with tracer.start_as_current_span(item.name, attributes={"correlation_id": run}):
        yield
    provider.force_flush()
    check = [*runproof, "check", "--require", run, "--rules", str(RULES), "--isolated"]
    checked = subprocess.run(check, capture_output=True, text=True)
    if checked.returncode != 0:
        pytest.fail(checked.stdout + checked.stderr, pytrace=False)
