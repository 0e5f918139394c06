openapi: 3.0.3
info:
  title: Payments
  version: "1"
servers:
  - url: https://payments.example.com/v1
paths:
  /orders/{id}:
    get:
      parameters:
        - { name: id, in: path, required: true, schema: { type: string, pattern: "^ORD-" } }
      responses:
        200:
          description: The order.
          content:
            application/json:
              example: { id: ORD-1, status: delivered }
  /policies/{order}:
    get:
      parameters:
        - { name: order, in: path, required: true, schema: { type: string } }
      responses:
        200:
          description: The most that may be refunded.
          content:
            application/json:
              example: { order: ORD-1, limit: 200 }
  /approvals:
    post:
      responses:
        200:
          description: A person's decision.
  /refunds:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Refund" }
      responses:
        201:
          description: The refund was made.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Refund" }
components:
  schemas:
    Refund:
      type: object
      required: [id, order_id, amount, currency, idempotency_key]
      properties:
        id: { type: string, readOnly: true, example: re_1 }
        order_id: { type: string, example: ORD-1 }
        amount: { type: number, minimum: 0.01, example: 20 }
        currency: { type: string, enum: [EUR, USD], example: EUR }
        idempotency_key: { type: string, writeOnly: true }
