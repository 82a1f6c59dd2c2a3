// SPDX-License-Identifier: BSD-2-Clause
#include "output/json/advice.h"

#include "advice/verdict.h"
#include "output/json/ranks.h"
#include "output/phrases.h"
#include "output/json_site.h"

static void write_new_text(yajl_gen json, const char *key, char *text)
{
	json_text(json, key, text);
	free(text);
}

void json_verdict_write(yajl_gen json, const struct catalog *catalog,
			const struct assessment *assessment)
{
	const struct steady *steady = &assessment->steady;
	enum idle_cause main_cause = verdict_idle_cause(assessment);

	json_open_object(json, "verdict");
	json_text(json, "kind", bound_keys[assessment->verdict]);
	json_text(json, "idle_cause",
		  main_cause == IDLE_UNKNOWN ? NULL : idle_cause_keys[main_cause]);
	write_new_text(json, "text", phrase_verdict(catalog, assessment));
	json_number(json, "start_ns", steady->from_ns);
	json_number(json, "duration_ns", steady_ns(steady));
	json_number_or_null(json, "steps", steady->steps, steady->steps);
	if (assessment->device_times && assessment_is_judged(assessment)) {
		json_open_object(json, "causes_ns");
		for (int cause = 0; cause < BOUND_CAUSES; cause++)
			json_number(json, bound_keys[cause], assessment->bound_ns[cause]);
		yajl_gen_map_close(json);
	} else {
		json_null(json, "causes_ns");
	}
	yajl_gen_map_close(json);
}

static void write_call_chain(yajl_gen json, const struct catalog *catalog, const uint32_t *chain)
{
	json_open_array(json, "call_chain");
	for (size_t i = 0; i < CALL_CHAIN_MAX && chain[i]; i++)
		json_frame(json, catalog, chain[i]);
	yajl_gen_array_close(json);
}

static void write_finding(yajl_gen json, const struct catalog *catalog,
			  const struct finding *finding)
{
	const struct topic *topic = finding->topic;

	json_open_object(json, NULL);
	json_text(json, "kind", finding_keys[finding->kind]);
	write_new_text(json, "title", phrase_title(finding));
	json_site_in_full(json, catalog, finding->site);
	json_text(json, "api",
		  topic->key.kind == TOPIC_WORK || finding_has_cause(finding) || finding->lateness ?
			  NULL :
			  catalog_text(catalog, topic->key.name));
	if (finding->lateness) {
		json_lateness_write(json, finding->lateness);
	} else {
		json_text(json, "cause",
			  finding_has_cause(finding) ? idle_cause_keys[finding->cause] : NULL);
		json_place(json, "holder", catalog, finding->holder);
	}
	json_number(json, "count", finding->tally.count);
	json_number(json, "saving_ns", finding->gain.ns);
	json_text(json, "saving_is", gain_basis_keys[finding->gain.basis]);
	json_number(json, "plan_saving_ns", finding->plan.ns);
	json_number(json, "together_with_next", finding->set_after);
	json_number(json, "example_ns", topic->worst_at_ns);
	write_new_text(json, "evidence", phrase_evidence(catalog, finding));
	json_text(json, "remedy", phrase_remedy(finding));
	write_call_chain(json, catalog, finding->framework.chain);
	yajl_gen_map_close(json);
}

void json_findings_write(yajl_gen json, const struct catalog *catalog,
			 const struct assessment *assessment)
{
	json_open_array(json, "findings");
	array_each(finding, &assessment->findings)
		write_finding(json, catalog, finding);
	yajl_gen_array_close(json);
}
