package refunds

deny contains {"msg": message, "step": action.step} if {
	some action in input.actions
	action.type == "issue_refund"
	not names_its_order(action.params)
	message := sprintf("The key of the refund for %s does not name the order, so a retry would pay again.", [action.params.order_id])
}

deny contains message if {
	some net in input.net
	net.kind == "refund"
	net.amount > 200
	message := sprintf("More than 200 was refunded for %s.", [net.subject])
}

names_its_order(arguments) if contains(arguments.idempotency_key, arguments.order_id)
