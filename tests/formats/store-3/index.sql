BEGIN TRANSACTION;
CREATE TABLE agentsan_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT agentsan_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "agentsan_version" VALUES('0003');
CREATE TABLE approvals (
	id INTEGER NOT NULL, 
	plan_id TEXT NOT NULL, 
	approved BOOLEAN NOT NULL, 
	who TEXT NOT NULL, 
	why TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "approvals" VALUES(1,'49e33794179a6c5bd9ab',1,'reviewer','',1.79821303139690852161e+09);
CREATE TABLE bundles (
	id TEXT NOT NULL, 
	version BIGINT NOT NULL, 
	analysed BIGINT NOT NULL, 
	received DOUBLE NOT NULL, 
	due DOUBLE, 
	deadline DOUBLE, 
	held DOUBLE NOT NULL, 
	source TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE counted (
	id TEXT NOT NULL, 
	share TEXT NOT NULL, 
	pruned DOUBLE, 
	PRIMARY KEY (id)
);
CREATE TABLE decisions (
	id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	plan_id TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	objective TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	risk TEXT NOT NULL, 
	codes TEXT NOT NULL, 
	proposed BOOLEAN NOT NULL, 
	attempt INTEGER NOT NULL, 
	prompt_version TEXT, 
	model TEXT, 
	problems TEXT NOT NULL, 
	tasks TEXT NOT NULL, 
	"plan" TEXT NOT NULL, count_at DOUBLE, 
	PRIMARY KEY (id), 
	FOREIGN KEY(source) REFERENCES sources (name) ON DELETE CASCADE
);
INSERT INTO "decisions" VALUES('02d27224c01fb6a2','plan-20261225-153650-744d9845','49e33794179a6c5bd9ab',1.79821301026479387283e+09,'Change production','escalated','c032ed21c63334b8d030','high','high-risk',1,1,NULL,NULL,'[{"code":"high-risk","subtasks":[],"resource":null,"message":"risk_level is high, so a person must approve this exact plan"}]','{"objective":"Change production","risk_level":"high","profile":"standard","shared_resources":[],"subtasks":[{"id":"a","description":"Edit the API","dependencies":[],"resource_access":{"reads":[],"writes":["api/**"],"deletes":[]},"estimated_seconds":60.0},{"id":"b","description":"Edit the UI","dependencies":[],"resource_access":{"reads":[],"writes":["ui/**"],"deletes":[]},"estimated_seconds":60.0}],"plan":{"objective":"Change production","parallelism_summary":{"total_subtasks":"2","parallel_safe_count":"2","sequential_only_count":"0","estimated_waves":"1"},"waves":[{"wave_id":"1","subtask_ids":["a","b"],"execution_strategy":"parallel","depends_on_waves":[]}],"conflict_warnings":[],"sequential_tasks":[]}}','{"objective":"Change production","parallelism_summary":{"total_subtasks":2,"parallel_safe_count":2,"sequential_only_count":0,"estimated_waves":1},"waves":[{"wave_id":1,"subtask_ids":["a","b"],"execution_strategy":"parallel","depends_on_waves":[]}],"conflict_warnings":[],"sequential_tasks":[]}',0.0);
CREATE TABLE findings (
	run_id TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	confidence TEXT NOT NULL, 
	resource TEXT, 
	message TEXT NOT NULL, 
	PRIMARY KEY (run_id, position), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "findings" VALUES('20261225-153528-f5000a22',0,'e42c89c224c1d180','lost-update','error','high','sql:shop.db/stock/1','an update to sql:shop.db/stock/1 can be lost: another bump branch can write it between a read and its write-back');
INSERT INTO "findings" VALUES('20261225-153528-f5000a22',1,'69301944b5b07446','shared-workspace','error','high','file:draft.txt','draft.txt is written by both brief and long, candidates of speculation reply');
INSERT INTO "findings" VALUES('20261225-153528-f5000a22',2,'73aef99d566b49b9','race','error','high','file:out.txt','out.txt is written by a process (sh) and a process in no fixed order');
CREATE TABLE links (
	bundle TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	PRIMARY KEY (bundle, "key")
);
CREATE TABLE parcels (
	bundle TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	received DOUBLE NOT NULL, 
	size BIGINT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (bundle, digest)
);
CREATE TABLE runs (
	id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	name TEXT NOT NULL, 
	started DOUBLE NOT NULL, 
	verdict TEXT NOT NULL, 
	complete BOOLEAN NOT NULL, 
	predicted_from_history BOOLEAN NOT NULL, 
	prompt_version TEXT, 
	model TEXT, 
	plan_id TEXT, 
	wall_seconds DOUBLE NOT NULL, 
	predicted_seconds DOUBLE, 
	cost DOUBLE, 
	exit_status BIGINT, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	model_calls BIGINT NOT NULL, 
	tool_calls BIGINT NOT NULL, 
	report TEXT NOT NULL, budget_use DOUBLE, count_at DOUBLE, 
	PRIMARY KEY (id), 
	FOREIGN KEY(source) REFERENCES sources (name) ON DELETE CASCADE
);
INSERT INTO "runs" VALUES('20261225-153528-f5000a22','20261225-153528-f5000a22','family',1798212929.637,'findings',1,0,'v2',NULL,NULL,3.109505,NULL,NULL,0,0,0,0,1,'{"id":"20261225-153528-f5000a22","name":"family","prompt_version":"v2","model":null,"plan_id":null,"started":1798212929.637,"wall_seconds":3.109505,"predicted_seconds":null,"workspace":"/srv/shop/agent","exit_status":0,"blind_spots":[],"losses":[],"usage":{"input_tokens":0,"output_tokens":0,"model_calls":0,"tool_calls":1},"spend":{"branches":2,"tokens":40,"tool_calls":1},"budget":{},"findings":[{"rule":"lost-update","severity":"error","confidence":"high","resource":"sql:shop.db/stock/1","message":"an update to sql:shop.db/stock/1 can be lost: another bump branch can write it between a read and its write-back","fingerprint":"e42c89c224c1d180","evidence":[{"branch":"bump","mode":"read","file":"app.py","line":14,"symbol":"bump"},{"branch":"bump","mode":"write","file":"app.py","line":15,"symbol":"bump"},{"branch":"bump","mode":"write","file":"app.py","line":15,"symbol":"bump"}],"explanation":"Both start at app.py:53 and neither waits for the other.","failure_mode":"bump writes back what it read earlier, erasing the change that another bump branch made since.","blast_radius":"sql:shop.db/stock/1, as used by bump. It feeds bump. If results are handed on, it can also reach what comes after: branches brief, long and send; effects on email:ann (by send).","fix":"hold one lock from the read at app.py:14 to the write at app.py:15, in every branch that writes.","proof":"Pause bump after app.py:14 until another bump branch has written, and check that both edits survive.","resources":["sql:shop.db/stock/1"],"resource_count":1,"details":{"downstream":{"readers":["bump"],"branches":[],"resources":[],"effects":[],"later_branches":["brief","long","send"],"later_effects":["email:ann (by send)"]}}},{"rule":"shared-workspace","severity":"error","confidence":"high","resource":"file:draft.txt","message":"draft.txt is written by both brief and long, candidates of speculation reply","fingerprint":"69301944b5b07446","evidence":[{"branch":"brief","mode":"write","file":"app.py","line":37,"symbol":"main"},{"branch":"long","mode":"write","file":"app.py","line":37,"symbol":"main"}],"explanation":"Selecting a candidate does not bring back what it wrote.","failure_mode":"A loser''s work is judged, or shipped, as the winner''s.","blast_radius":"draft.txt, the evidence on which speculation reply selects, and its commit. No branch was seen to read it afterwards.","fix":"put the candidate''s name in what app.py:37 writes to, and commit the winner''s copy.","proof":"Select brief, then long in another run, and check each time that draft.txt is the winner''s.","resources":["file:draft.txt"],"resource_count":1,"details":{"downstream":{"readers":[],"branches":[],"resources":[],"effects":[],"later_branches":[],"later_effects":[]}}},{"rule":"race","severity":"error","confidence":"high","resource":"file:out.txt","message":"out.txt is written by a process (sh) and a process in no fixed order","fingerprint":"73aef99d566b49b9","evidence":[{"branch":"a process (sh)","mode":"write","file":"app.py","line":47,"symbol":"<module>"},{"branch":"a process","mode":"write","file":"other.py","line":1,"symbol":"<module>"}],"explanation":"One starts at app.py:47 (Popen.__init__), the other at app.py:48 (Popen.__init__), and neither waits for the other.","failure_mode":"The last write wins, and the other is lost without an error.","blast_radius":"out.txt, as used by a process and a process (sh). It feeds main, and from there: branches brief, bump, locked, long and send; writes to draft.txt, log.txt and sql:shop.db/stock/1; effects on email:ann (by send).","fix":"give each its own copy of out.txt, or make a process wait for a process (sh).","proof":"Run a process (sh) and a process in each order, and check that out.txt gives the same result.","resources":["file:out.txt"],"resource_count":1,"details":{"between":["a process (sh)","a process"],"downstream":{"readers":["main"],"branches":["brief","bump","locked","long","send"],"resources":["draft.txt","log.txt","sql:shop.db/stock/1"],"effects":["email:ann (by send)"],"later_branches":[],"later_effects":[]}}}],"ignored":[],"cancellations":[{"branch":"stubborn","file":"app.py","line":32,"requested":true,"task_stopped":true,"call_stopped":true,"no_effect":false,"reason":"it may have had its effect on email:ann","count":1}],"workflow_id":null,"workflow_effects":[],"sandbox":null}',NULL,0.0);
CREATE TABLE sources (
	name TEXT NOT NULL, 
	signature TEXT NOT NULL, 
	final BOOLEAN NOT NULL, 
	pruned BOOLEAN NOT NULL, received DOUBLE, 
	PRIMARY KEY (name)
);
INSERT INTO "sources" VALUES('20261225-153528-f5000a22','c478274e4b3815bddffb32f3ba1e1860',1,0,NULL);
INSERT INTO "sources" VALUES('plan-20261225-153650-744d9845','6c7594dc0fa6c04146b681ba8356054a',1,0,NULL);
CREATE TABLE tallies (
	kind TEXT NOT NULL, 
	workflow TEXT NOT NULL, 
	prompt_version TEXT NOT NULL, 
	model TEXT NOT NULL, 
	counts TEXT NOT NULL, 
	changed DOUBLE NOT NULL, 
	PRIMARY KEY (kind, workflow, prompt_version, model)
);
CREATE TABLE triage (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	state TEXT NOT NULL, 
	who TEXT NOT NULL, 
	why TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "triage" VALUES(1,'e42c89c224c1d180','accepted','reviewer','known',1.79821303133905529975e+09);
CREATE INDEX ix_runs_source ON runs (source);
CREATE INDEX ix_runs_name ON runs (name);
CREATE INDEX ix_runs_started ON runs (started);
CREATE INDEX ix_findings_fingerprint ON findings (fingerprint);
CREATE INDEX ix_decisions_plan_id ON decisions (plan_id);
CREATE INDEX ix_decisions_source ON decisions (source);
CREATE INDEX ix_decisions_time ON decisions (time);
CREATE INDEX ix_approvals_plan_id ON approvals (plan_id);
CREATE INDEX ix_triage_fingerprint ON triage (fingerprint);
CREATE INDEX ix_sources_received ON sources (received);
CREATE INDEX ix_runs_name_started ON runs (name, started);
CREATE INDEX ix_runs_count_at ON runs (count_at);
CREATE INDEX ix_decisions_count_at ON decisions (count_at);
CREATE INDEX ix_bundles_due ON bundles (due);
CREATE INDEX ix_bundles_source ON bundles (source);
CREATE INDEX ix_links_key ON links ("key");
CREATE INDEX ix_counted_pruned ON counted (pruned);
COMMIT;
