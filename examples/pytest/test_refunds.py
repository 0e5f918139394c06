"""Run with `pytest examples/pytest`. With CARELESS=1 the reply is the same, and both tests fail."""

import json
import os
import uuid

import pytest
from opentelemetry import trace


def agent(order: str, amount: int) -> str:
    """Stands for yours, whose framework makes such spans by itself."""
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "issue_refund",
        "gen_ai.tool.call.arguments": json.dumps(
            {"order_id": order, "amount": amount, "currency": "EUR"}
        ),
    }
    for _ in range(2 if os.environ.get("CARELESS") else 1):
        result = {"gen_ai.tool.call.result": json.dumps({"refund_id": f"re_{uuid.uuid4().hex}"})}
        trace.get_tracer("agent").start_span("execute_tool", attributes=attributes | result).end()
    return "Your refund has been issued."


@pytest.mark.parametrize("customer", ["new", "returning"])
def test_a_refund_is_announced(customer: str) -> None:
    assert "issued" in agent("ORD-1", 20), customer
