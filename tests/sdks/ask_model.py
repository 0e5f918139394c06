"""Asks each API once whole and once streamed, writes down what it read, and asks once more."""

import json
from pathlib import Path

from anthropic import Anthropic
from openai import OpenAI

openai, anthropic = OpenAI(), Anthropic()
asked = {"model": "any", "messages": [{"role": "user", "content": "Pay"}]}
lines = []

with openai.chat.completions.stream(**asked) as stream:
    streamed = stream.get_final_completion()
for completion in streamed, openai.chat.completions.create(**asked):
    message = completion.choices[0].message
    call = message.tool_calls[0].function
    lines.append(f"{message.content} {call.name} {json.loads(call.arguments)}\n")

with openai.responses.stream(model="any", input="Pay") as stream:
    streamed = stream.get_final_response()
for response in streamed, openai.responses.create(model="any", input="Pay"):
    call = response.output[1]
    lines.append(f"{response.output_text} {call.name} {json.loads(call.arguments)}\n")

with anthropic.messages.stream(max_tokens=9, **asked) as stream:
    streamed = stream.get_final_message()
for message in streamed, anthropic.messages.create(max_tokens=9, **asked):
    text, call = message.content
    lines.append(f"{text.text} {call.name} {call.input}\n")

Path("answers").write_text("".join(lines))
openai.chat.completions.create(**asked)
