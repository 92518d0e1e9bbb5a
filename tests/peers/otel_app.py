"""A shop agent that reports its runs through the OpenTelemetry exporter, as OTEL_* configures it."""

import argparse
import json
import os
import random
import time

os.environ.pop("OTEL_SDK_DISABLED", None)

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, Tracer

# Its own generator, since the SDK draws ids from the shared one.
NOISE = random.Random(8)


def provider(service: str) -> TracerProvider:
    made = TracerProvider(resource=Resource.create({"service.name": service}))
    made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=100_000))
    return made


def run(shop: Tracer, prices: Tracer, args: argparse.Namespace) -> None:
    asked = json.dumps([{"role": "user", "parts": [{"type": "text", "content": f"price of {args.item}"}]}])
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "buyer"}
    with shop.start_as_current_span("invoke_agent buyer", attributes=agent) as root:
        if not args.no_content:
            root.set_attribute("gen_ai.input.messages", asked)
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_price"}
        if not args.no_content:
            tool["gen_ai.tool.call.result"] = f"{args.item} costs {args.price * NOISE.uniform(0.98, 1.02):.2f} USD"
        mcp = {"mcp.method.name": "tools/call"}
        with (
            shop.start_as_current_span("execute_tool get_price", attributes=tool),
            shop.start_as_current_span("MCP send tools/call quote", kind=SpanKind.CLIENT, attributes=mcp),
            prices.start_as_current_span("tools/call quote", kind=SpanKind.SERVER, attributes=mcp) as served,
        ):
            if NOISE.random() < args.failing:
                served.set_status(StatusCode.ERROR, args.item)
        stock = {"openinference.span.kind": "TOOL", "tool.name": "stock"}
        if not args.no_content:
            stock["output.value"] = f"{args.item} is in stock"
        with shop.start_as_current_span(args.item, attributes=stock):
            time.sleep(0.001)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int)
    parser.add_argument("--item", default="widget")
    parser.add_argument("--price", type=float, default=100)
    parser.add_argument("--failing", type=float, default=0, help="the share of quotes that fail")
    parser.add_argument("--no-content", action="store_true")
    options = parser.parse_args()
    shop, prices = provider("shop"), provider("prices")
    for _ in range(options.runs):
        run(shop.get_tracer("test"), prices.get_tracer("test"), options)
    prices.shutdown()
    shop.shutdown()
