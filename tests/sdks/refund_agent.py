"""A Pydantic AI agent that refunds. It answers the message that it is given, or serves /chat."""

import asyncio
import json
import os
import sys
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()
agent = Agent("openai-chat:gpt-4o")
payments = httpx.Client(base_url=os.environ["REFUNDS_URL"], timeout=2)
HTTPXClientInstrumentor.instrument_client(payments)


@agent.tool_plain
def issue_refund(order_id: str, amount: float, currency: str):
    key = order_id if os.environ.get("KEEP_KEY") else uuid.uuid4().hex
    asked = {"order_id": order_id, "amount": amount, "currency": currency}
    try:
        return payments.post("/refunds", json=asked, headers={"Idempotency-Key": key}).json()
    except httpx.TimeoutException:
        return "The request timed out."


def answer(message, headers):
    run = {"correlation_id": headers["x-correlation-id"]}
    caller = propagate.extract(headers)
    with provider.get_tracer("shop").start_as_current_span("chat", caller, attributes=run):
        return asyncio.run(agent.run(message)).output


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps({"reply": answer(asked["message"], self.headers)}).encode()
        provider.force_flush()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if sys.argv[1:]:
    print(answer(sys.argv[1], {"x-correlation-id": "incident"}))
else:
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
