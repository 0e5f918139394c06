//! Loads a policy into regorus, and evaluates it on one run at a time.

use std::num::NonZero;

use anyhow::Result;
use regorus::{Engine, PolicyLengthConfig};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::probe::Probe;
use super::reading::Reading;
use super::syntax::Module;

/// All that a rule's `rego` names.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Policy {
    /// Each file's name and text.
    pub modules: Vec<(String, String)>,
    pub data: Vec<Value>,
}

/// A policy that has been loaded.
pub(super) struct Evaluator {
    pub reading: Reading,
    /// It has the policy as it was written, and gives the verdict.
    engine: Engine,
    probe: Probe,
    probed: Engine,
}

fn load(engine: &mut Engine, modules: &[(String, String)], data: &[Value]) -> Result<()> {
    // Otherwise a function that fails, as on a value of the wrong type, would silence its rule.
    engine.set_strict_builtin_errors(true);
    for (name, text) in modules {
        // OPA 1.0 changed the syntax, and teams have files from both sides of that.
        let mut add = |is_old| {
            engine.set_rego_v0(is_old);
            engine.add_policy(name.clone(), text.clone())
        };
        add(false).or_else(|fault| add(true).map_err(|_| fault))?;
    }
    data.iter().try_for_each(|data| engine.add_data_json(&data.to_string()))?;
    // This finds the faults that need no input, such as a variable that nothing binds.
    engine.eval_query("true".to_owned(), false).map(drop)
}

/// The value of each rule that denies.
fn values(engine: &mut Engine, reading: &Reading, input: &regorus::Value) -> Result<Vec<Value>> {
    engine.set_input(input.clone());
    let value = |rule: &String| {
        let found = engine.eval_query(rule.clone(), false)?.result;
        let value =
            found.first().and_then(|it| it.expressions.first()).map(|it| it.value.to_json_str());
        value.map_or(Ok(Value::Null), |text| Ok(serde_json::from_str(&text?)?))
    };
    reading.denying.iter().map(value).collect()
}

impl Evaluator {
    /// Fails if the policy cannot be read, or could not deny what it is meant to.
    pub fn new(policy: &Policy) -> Result<Self> {
        let (mut engine, mut probed) = (Engine::new(), Engine::new());
        load(&mut engine, &policy.modules, &policy.data)?;
        let modules = Module::all(&engine)?;
        let reading = Reading::of(&modules, &policy.data);
        reading.check()?;
        let (probe, texts) = Probe::of(&modules, &reading);
        probe.add_functions(&mut probed)?;
        // The policy itself has kept to regorus's limits, and the calls make it longer.
        let (max_col, max_file_bytes) = (NonZero::<u32>::MAX, NonZero::<usize>::MAX);
        probed.set_policy_length_config(PolicyLengthConfig {
            max_col,
            max_file_bytes,
            ..Default::default()
        });
        load(&mut probed, &texts, &policy.data)?;
        Ok(Self { reading, engine, probe, probed })
    }

    /// The value of each rule that denies. Fails if the policy did not see what it meant to, since
    /// it may then as well deny for no reason as pass.
    pub fn evaluate(&mut self, run: &str) -> Result<Vec<Value>> {
        let Self { reading, engine, probe, probed } = self;
        let input = regorus::Value::from_json_str(run)?;
        let denied = values(engine, reading, &input)?;
        if reading.walks {
            return Ok(denied);
        }
        let doubt = probe.watch(&input, || values(probed, reading, &input).map(drop))?;
        doubt.map_or(Ok(denied), |doubt| Err(anyhow::Error::msg(doubt)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluator(rules: &str) -> Result<Evaluator> {
        let text =
            format!("package shop\n{rules}\nmost := 1\ntest_it if deny with data.other as input.x");
        let data = vec![json!({"limits": {"refund": 50}})];
        Evaluator::new(&Policy { modules: vec![("p.rego".to_owned(), text)], data })
    }

    /// The number of denials, or the cause of there being no verdict.
    fn verdict(rules: &str) -> String {
        let action = |tool: &str, params: Value, response: Value| {
            json!({"step": "1", "type": tool, "params": params, "result": "ok", "response": response,
                   "basis": "", "waits": false, "retry_of": null})
        };
        let paid =
            json!({"amount_cents": 6450, "currency": "EUR", "items": [{"price": 5}], "fee": null});
        let run = json!({"spans": 3, "reply": "", "actions": [
            action("get_order", json!({"id": "O-1"}), "No such order.".into()),
            action("list_orders", json!({}), json!([])),
            action("pay", paid, json!({"amount": "64.50", "state": "done"})),
        ]});
        match evaluator(rules).and_then(|mut it| it.evaluate(&run.to_string())) {
            Ok(values) => values.iter().flat_map(Value::as_array).flatten().count().to_string(),
            Err(error) => format!("{error:#}"),
        }
    }

    #[test]
    fn what_would_silence_a_rule_or_make_it_deny_for_nothing_gives_no_verdict() {
        for (body, expected) in [
            ("input.action[_].type == \"x\"", "`input.action`"),
            ("object.get(input, \"tool_calls\", [])", "`input.tool_calls`"),
            ("input.spans > data.limit.spans", "`data.limit.spans`"),
            ("input.spans > data.shop.least", "`data.shop.least`"),
            ("http.send({\"url\": input.prompt})", "no network"),
            ("input.actions.type == \"x\"", "reads a list"),
            ("a.name == \"x\"", "did you mean `type`"),
            ("a[\"parms\"].id", "did you mean `params`"),
            ("a.result.state == \"done\"", "something that has none"),
            ("a.type == \"pay\"; not a.params.curency", "did you mean `currency`"),
            ("a.params.amountCents == 1", "did you mean `amount_cents`"),
            ("a.params.amount > 50", "did you mean `amount_cents`"),
            ("a.type == \"pay\"; a.params.total * 2 > 50", "missing from the arguments"),
            ("a.params.items[_].prise == 5", "did you mean `price`"),
            ("is_large(a)", "`call.amount` is in no run"),
            ("a.response.amount > 100", "use `to_number`"),
            ("sum := a.response.amount; data.limits.refund < sum", "use `to_number`"),
            ("a.params.fee < 5", "is null"),
            ("a.params.amount_cents > \"50\"", "ordered against a text"),
            ("a.params.amount_cents == \"6450\"", "never equals"),
            ("a.result == \"success\"", "is never `success`, but one of ok"),
            ("input.actions < 30", "use `count`"),
            ("a.params.amount_cents.value > 5", "something that has none"),
            ("a.type == \"pay\"; a.params.discount > 5", "0"),
            ("a.result != \"ok\"", "0"),
            ("a.params.fee > 5", "0"),
            ("a.response.error", "0"),
            ("a.params.item == 1", "0"),
            ("a.params.cents > 5", "0"),
            ("a.params.amountCents == 1; a.params.amount_cents", "0"),
            ("a.params.express == true", "0"),
            ("a.params.total > 50", "0"),
            ("a.response.state == \"undone\"", "0"),
            ("walk(a, [_, value]); value.secret", "0"),
            ("contains(input.reply, \"see input.json\") # input.old", "0"),
            ("not a.params.approval.by", "1"),
            ("r := a.response; r.state == \"done\"", "1"),
            ("(a.params.amount_cents + 1) / 100 > (data.limits.refund)", "1"),
            ("to_number(a.response.amount) > data.shop.most", "1"),
            ("some i; a.params.items[i].price >= input.actions[i + 2].params.items[0].price", "1"),
        ] {
            let rules = format!(
                "deny contains \"no\" if {{\n some a in input.actions; {body}\n}}\n\
                 is_large(call) if call.amount > 1"
            );
            let found = verdict(&rules);
            let is_a_count = expected.len() == 1;
            assert!(
                if is_a_count { found == expected } else { found.contains(expected) },
                "{body}: {found}"
            );
        }
    }

    #[test]
    fn imports_and_helpers_hide_nothing() {
        let long = ["input.actions[2].params.items[0].price"; 12].join(" + ");
        for (rules, expected) in [
            ("deny if 1 > 2", "never reads"),
            (
                "paid if input.params.currency\ndeny contains 1 if { some a in input.actions; paid with input as a }",
                "1",
            ),
            ("import input.actions\ndeny if actions[_].tool", "p.rego:3"),
            (
                "import data.limits as most_of\ndeny if input.spans > most_of.refunds",
                "`data.limits.refunds`",
            ),
            ("deny contains 1 if test_mode\ntest_mode if input.spanz", "`input.spanz`"),
            ("deny contains 1 if input.spans\ndeny_many contains 2 if count(deny) > 3", "1"),
            ("limit.a := 1\nlimit.b := limit.a + 1\ndeny contains 1 if input.spans > limit.b", "1"),
            (&format!("deny contains 1 if {long} > 1"), "1"),
        ] {
            let found = verdict(rules);
            assert!(
                found == expected || (expected.len() > 1 && found.contains(expected)),
                "{rules}: {found}"
            );
        }
    }

    #[test]
    fn the_rules_that_deny_and_the_tools_are_found() {
        let rules = "deny_big contains 1 if { a := input.actions[_]; a.type == \"pay\"; p := a.params; p.type == \"card\" }\n\
             deny contains 1 if { some a in input.actions; a.type in {\"ship\"}; violations > 0 }\n\
             violations := 2\ndeny_list := {1}\ndenying(x) := x\ndeny_if(x) := x";
        let reading = evaluator(rules).unwrap().reading;
        assert_eq!(Vec::from_iter(reading.denying), ["data.shop.deny", "data.shop.deny_big"]);
        assert_eq!(Vec::from_iter(reading.tools), ["pay", "ship"]);
    }
}
