# promtool test rules alerts.test.yaml. Instances a and b are two replicas.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a recall drop pages once for two replicas, through a restart, and resolves
    interval: 1m
    input_series:
      - {series: 'recalld_objective{job="recalld",instance="a",model="m",metric="recall",class="fraud",kind="at_least"}', values: 0.8x9 stale _ 0.8x9}
      - {series: 'recalld_objective{job="recalld",instance="b",model="m",metric="recall",class="fraud",kind="at_least"}', values: 0.8x9 stale}
      - {series: 'recalld_objective_breached{job="recalld",instance="a",model="m",metric="recall",class="fraud",kind="at_least"}', values: 0x4 1x4 stale _ 1 0x8}
      - {series: 'recalld_objective_breached{job="recalld",instance="b",model="m",metric="recall",class="fraud",kind="at_least"}', values: 0x4 1x4 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: RecalldRecallDrop}
      - {eval_time: 6m, alertname: RecalldObjectiveBreached}
      - eval_time: 6m
        alertname: RecalldRecallDrop
        exp_alerts: &drop
          - exp_labels: {job: recalld, model: m, class: fraud, kind: at_least, severity: critical}
            exp_annotations:
              summary: Recall of fraud has dropped in the model m.
              description: It is under its at_least objective of 0.800, by more than noise explains.
              runbook: docs/runbook.md#recalldrecalldrop
      - {eval_time: 11m, alertname: RecalldRecallDrop, exp_alerts: *drop}
      - {eval_time: 13m, alertname: RecalldRecallDrop}

  - name: other objectives, and those of segments, warn
    interval: 1m
    input_series:
      - {series: 'recalld_objective{job="recalld",model="m",metric="accuracy",kind="max_drop"}', values: 0.9x5}
      - {series: 'recalld_objective_breached{job="recalld",model="m",metric="accuracy",kind="max_drop"}', values: 0 1 0 0}
      - {series: 'recalld_segment_objective{job="recalld",model="m",metric="recall",class="c",kind="at_least",segment="site",value="eu"}', values: 0.7x5}
      - {series: 'recalld_segment_objective_breached{job="recalld",model="m",metric="recall",class="c",kind="at_least",segment="site",value="eu"}', values: 0 0 1 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: RecalldObjectiveBreached
        exp_alerts:
          - exp_labels: {job: recalld, model: m, metric: accuracy, kind: max_drop, severity: warning}
            exp_annotations:
              summary: The accuracy has dropped in the model m.
              description: It is under its max_drop objective of 0.900, by more than noise explains.
              runbook: docs/runbook.md#recalldobjectivebreached
      - eval_time: 2m
        alertname: RecalldObjectiveBreached
        exp_alerts:
          - exp_labels: {job: recalld, model: m, metric: recall, class: c, kind: at_least, segment: site, value: eu, severity: warning}
            exp_annotations:
              summary: The recall of c where site is eu has dropped in the model m.
              description: It is under its at_least objective of 0.700, by more than noise explains.
              runbook: docs/runbook.md#recalldobjectivebreached
      - {eval_time: 3m, alertname: RecalldObjectiveBreached}
      - {eval_time: 1m, alertname: RecalldRecallDrop}

  - name: a low estimate warns, unless it rests on few predictions or on another class's objective
    interval: 1m
    input_series:
      - {series: 'recalld_model_info{job="recalld",model="m",positive="fraud"}', values: 1x60}
      - {series: 'recalld_objective{job="recalld",model="m",metric="recall",class="fraud",kind="at_least"}', values: 0.8x60}
      - {series: 'recalld_objective{job="recalld",model="m",metric="recall",class="legit",kind="at_least"}', values: 0.99x60}
      - {series: 'recalld_estimated_recall{job="recalld",model="m",window="5m"}', values: 0.2x60}
      - {series: 'recalld_estimated_samples{job="recalld",model="m",window="5m"}', values: 40x60}
      - {series: 'recalld_estimated_recall{job="recalld",model="m",window="1h"}', values: 0.85x29 0.7x30}
      - {series: 'recalld_estimated_samples{job="recalld",model="m",window="1h"}', values: 5000x60}
    alert_rule_test:
      - {eval_time: 29m, alertname: RecalldEstimatedRecallLow}
      - eval_time: 50m
        alertname: RecalldEstimatedRecallLow
        exp_alerts:
          - exp_labels: {job: recalld, model: m, severity: info}
            exp_annotations:
              summary: Recall is estimated to be low in the model m.
              description: Its scores suggest 0.700. This is an estimate; the answers are not in yet.
              runbook: docs/runbook.md#recalldestimatedrecalllow

  - name: an unusual silence warns once it lasts
    interval: 1m
    input_series:
      - {series: 'recalld_alert_events_stopped{job="recalld",model="busy"}', values: _x91 1860+60x30}
    alert_rule_test:
      - {eval_time: 80m, alertname: RecalldEventsStopped}
      - eval_time: 100m
        alertname: RecalldEventsStopped
        exp_alerts:
          - exp_labels: {job: recalld, model: busy, severity: warning}
            exp_annotations:
              summary: Predictions of the model busy have stopped.
              description: The last one is 40m 0s old.
              runbook: docs/runbook.md#recalldeventsstopped

  - name: so do answers that cease
    interval: 1m
    input_series:
      - {series: 'recalld_alert_answers_stopped{job="recalld",model="m"}', values: _x761 21660+60x100}
    alert_rule_test:
      - {eval_time: 700m, alertname: RecalldAnswersStopped}
      - eval_time: 800m
        alertname: RecalldAnswersStopped
        exp_alerts:
          - exp_labels: {job: recalld, model: m, severity: warning}
            exp_annotations:
              summary: Answers for the model m have stopped.
              description: It goes on predicting, and no answer has matched for 6h 40m 0s.
              runbook: docs/runbook.md#recalldanswersstopped

  - name: refusals are a share of records, however many replicas report them
    interval: 1m
    input_series:
      - {series: 'recalld_alert_refusals_high{job="recalld",instance="a"}', values: _x51 0.1x49}
      - {series: 'recalld_alert_refusals_high{job="recalld",instance="b"}', values: _x51 0.1x49}
    alert_rule_test:
      - {eval_time: 50m, alertname: RecalldRefusalsHigh}
      - eval_time: 90m
        alertname: RecalldRefusalsHigh
        exp_alerts:
          - exp_labels: {job: recalld, severity: warning}
            exp_annotations:
              summary: recalld refuses many records.
              description: It refuses 10% of them, so the scores may be biased.
              runbook: docs/runbook.md#recalldrefusalshigh

  - name: a full limit warns
    interval: 1m
    input_series:
      - {series: 'recalld_alert_limit_reached{job="recalld",limit="models"}', values: _ 2000}
    alert_rule_test:
      - {eval_time: 0m, alertname: RecalldLimitReached}
      - eval_time: 1m
        alertname: RecalldLimitReached
        exp_alerts:
          - exp_labels: {job: recalld, limit: models, severity: warning}
            exp_annotations:
              summary: recalld has reached limits.models.
              description: It holds 2000, and takes no more.
              runbook: docs/runbook.md#recalldlimitreached

  - name: a loss warns
    interval: 1m
    input_series:
      - {series: 'recalld_alert_records_lost{job="recalld",instance="b",topic="t"}', values: _x20 42x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: RecalldRecordsLost}
      - eval_time: 25m
        alertname: RecalldRecordsLost
        exp_alerts:
          - exp_labels: {job: recalld, topic: t, severity: warning}
            exp_annotations:
              summary: Records of t may have been lost unread.
              description: 42 offsets were deleted before they were read.
              runbook: docs/runbook.md#recalldrecordslost

  - name: the lag of replicas that fall behind adds up
    interval: 1m
    input_series:
      - {series: 'recalld_alert_lag_growing{job="recalld",instance="a",topic="up"}', values: _x11 11000+1000x50}
      - {series: 'recalld_alert_lag_growing{job="recalld",instance="b",topic="up"}', values: _x11 11000+1000x50}
    alert_rule_test:
      - {eval_time: 15m, alertname: RecalldLagGrowing}
      - eval_time: 40m
        alertname: RecalldLagGrowing
        exp_alerts:
          - exp_labels: {job: recalld, topic: up, severity: warning}
            exp_annotations:
              summary: recalld is falling behind on the topic up.
              description: It is 80k records behind.
              runbook: docs/runbook.md#recalldlaggrowing

  - name: a lasting problem warns, and a short one does not
    interval: 1m
    input_series:
      - {series: 'recalld_problem{job="recalld",part="kafka"}', values: 0 1 1 0x6 1x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: RecalldNotReady}
      - eval_time: 17m
        alertname: RecalldNotReady
        exp_alerts:
          - exp_labels: {job: recalld, part: kafka, severity: warning}
            exp_annotations:
              summary: recalld has a problem with kafka.
              description: Replicas affected, 1. /readyz says what is wrong.
              runbook: docs/runbook.md#recalldnotready

  - name: it is down only when every replica is, or none is left to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="recalld",instance="a"}', values: 0x20 stale}
      - {series: 'up{job="recalld",instance="b"}', values: 1x10 0x9 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: RecalldDown}
      - eval_time: 16m
        alertname: RecalldDown
        exp_alerts:
          - exp_labels: {job: recalld, severity: critical}
            exp_annotations: &down
              summary: recalld is down.
              description: No replica has answered a scrape for three minutes, so a recall drop would page nobody.
              runbook: docs/runbook.md#recallddown
      - eval_time: 30m
        alertname: RecalldDown
        exp_alerts: [{exp_labels: {job: recalld, severity: critical}, exp_annotations: *down}]

  - name: it is down if it was never scraped at all
    interval: 1m
    input_series: [{series: 'up{job="other"}', values: 1x10}]
    alert_rule_test:
      - eval_time: 5m
        alertname: RecalldDown
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *down}]

  - name: a healthy staging hides nothing in production
    interval: 1m
    input_series:
      - {series: 'up{job="recalld",namespace="staging",pod="recalld-0",instance="s"}', values: 1x30}
      - {series: 'up{job="recalld",namespace="production",pod="recalld-0",instance="p"}', values: 0x10 stale}
      - {series: 'recalld_alert_refusals_high{job="recalld",namespace="production"}', values: 0.1x30}
    alert_rule_test:
      - eval_time: 8m
        alertname: RecalldDown
        exp_alerts: &production [{exp_labels: {job: recalld, namespace: production, severity: critical}, exp_annotations: *down}]
      - {eval_time: 30m, alertname: RecalldDown, exp_alerts: *production}
      - eval_time: 30m
        alertname: RecalldRefusalsHigh
        exp_alerts:
          - exp_labels: {job: recalld, namespace: production, severity: warning}
            exp_annotations:
              summary: recalld refuses many records.
              description: It refuses 10% of them, so the scores may be biased.
              runbook: docs/runbook.md#recalldrefusalshigh

  - name: a page says how far, since when and where, of its own deployment, with a link
    interval: 1m
    input_series:
      - {series: 'recalld_objective{env="live",instance="a:9721",model="m \"&1",metric="recall",class="c",kind="at_least"}', values: 0.8x5}
      - {series: 'recalld_objective_breached{env="live",instance="a:9721",model="m \"&1",metric="recall",class="c",kind="at_least"}', values: 1x5}
      - {series: 'recalld_breach_ratio{env="live",instance="a:9721",model="m \"&1",metric="recall",class="c",kind="at_least"}', values: 0.61x5}
      - {series: 'recalld_breach_ratio{env="test",instance="b:9721",model="m \"&1",metric="recall",class="c",kind="at_least"}', values: 0.7x5}
      - {series: 'recalld_breach_onset_timestamp_seconds{env="live",instance="a:9721",model="m \"&1",metric="recall",class="c",kind="at_least"}', values: 1762041600x5}
      - {series: 'recalld_breach_explained_ratio{env="live",instance="a:9721",model="m \"&1",metric="recall",class="c",kind="at_least",segment="country",value="DE"}', values: 0.9x5}
      - {series: 'recalld_page_info{env="live",instance="a:9721",url="https://recalld.example"}', values: _x3 1x2}
    alert_rule_test:
      - eval_time: 1m
        alertname: RecalldRecallDrop
        exp_alerts:
          - exp_labels: &live {env: live, model: m "&1, class: c, kind: at_least, severity: critical}
            exp_annotations:
              summary: Recall of c has dropped in the model m "&1.
              description: >-
                It is 0.610, under its at_least objective of 0.800, by more than noise explains.
                The drop began about 2025-11-02 00:00:00 UTC. country DE explains most of it.
                http://a:9721/#model=m+%22%261&class=c&breach=recall&kind=at_least
              runbook: docs/runbook.md#recalldrecalldrop
      - eval_time: 4m
        alertname: RecalldRecallDrop
        exp_alerts:
          - exp_labels: *live
            exp_annotations:
              summary: Recall of c has dropped in the model m "&1.
              description: >-
                It is 0.610, under its at_least objective of 0.800, by more than noise explains.
                The drop began about 2025-11-02 00:00:00 UTC. country DE explains most of it.
                https://recalld.example/#model=m+%22%261&class=c&breach=recall&kind=at_least
              runbook: docs/runbook.md#recalldrecalldrop

  - name: a long window that is surely under the target warns, unless it pages already
    interval: 1m
    input_series:
      - {series: 'recalld_objective{job="recalld",model="m",metric="recall",class="c",kind="at_least"}', values: 0.8x100}
      - {series: 'recalld_objective_breached{job="recalld",model="m",metric="recall",class="c",kind="at_least"}', values: 0x89 1x10}
      - {series: 'recalld_recall_upper{job="recalld",model="m",class="c",window="1h"}', values: 0.7x100}
      - {series: 'recalld_recall_upper{job="recalld",model="m",class="c",window="24h"}', values: 0.81x39 0.796x60}
    alert_rule_test:
      - {eval_time: 39m, alertname: RecalldUnderTarget}
      - eval_time: 80m
        alertname: RecalldUnderTarget
        exp_alerts:
          - exp_labels: {job: recalld, model: m, metric: recall, class: c, severity: warning}
            exp_annotations:
              summary: The recall of c is under its target in the model m.
              description: Over a long window it is at best 0.796.
              runbook: docs/runbook.md#recalldundertarget
      - {eval_time: 95m, alertname: RecalldUnderTarget}

  - name: a challenger warns once its upper bound is under 0
    interval: 1m
    input_series:
      - {series: 'recalld_difference_upper{job="recalld",model="new",baseline="old",metric="recall",class="c",window="5m"}', values: -0.1x30}
      - {series: 'recalld_difference_upper{job="recalld",model="new",baseline="old",metric="recall",class="c",window="all"}', values: 0.01x14 -0.02x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: RecalldChallengerWorse}
      - eval_time: 25m
        alertname: RecalldChallengerWorse
        exp_alerts:
          - exp_labels: {job: recalld, model: new, baseline: old, metric: recall, class: c, severity: warning}
            exp_annotations:
              summary: new is worse than its baseline old.
              description: Its recall of c differs by -0.020 at best.
              runbook: docs/runbook.md#recalldchallengerworse

  - name: a changed input is one warning from any number of replicas
    interval: 1m
    input_series:
      - {series: 'recalld_alert_feature_changed{job="recalld",instance="a",model="m",feature="age",change="missing"}', values: 1x3 stale}
      - {series: 'recalld_alert_feature_changed{job="recalld",instance="b",model="m",feature="age",change="missing"}', values: 1x3 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: RecalldFeatureChanged}
      - eval_time: 2m
        alertname: RecalldFeatureChanged
        exp_alerts:
          - exp_labels: {job: recalld, model: m, feature: age, change: missing, severity: warning}
            exp_annotations:
              summary: The input age of the model m has changed.
              description: It is missing far more often. The page's Features tab says more.
              runbook: docs/runbook.md#recalldfeaturechanged

  - name: drift warns once it lasts
    interval: 1m
    input_series:
      - {series: 'recalld_alert_drift{job="recalld",model="m"}', values: _ 0.2 stale _x5 0.15x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: RecalldDrift}
      - eval_time: 12m
        alertname: RecalldDrift
        exp_alerts:
          - exp_labels: {job: recalld, model: m, severity: warning}
            exp_annotations:
              summary: The predictions of the model m have drifted.
              description: They are 0.15 from its own past, on a scale from 0 to 1.
              runbook: docs/runbook.md#recallddrift

  - name: only the first breach of a drop alerts, with its labels and diagnosis, through a restart
    interval: 1m
    input_series:
      - {series: 'recalld_objective{job="recalld",instance="a",team="pay",model="m",metric="recall",class="a",kind="at_least"}', values: 0.8x3 stale _ 0.8x3}
      - {series: 'recalld_objective{job="recalld",instance="a",team="pay",model="m",metric="recall",class="b",kind="at_least"}', values: 0.8x3 stale _ 0.8x3}
      - {series: 'recalld_objective{job="recalld",instance="a",team="pay",model="m",metric="accuracy",kind="at_least"}', values: 0.8x3 stale _ 0.8x3}
      - {series: 'recalld_objective_breached{job="recalld",instance="a",team="pay",model="m",metric="recall",class="a",kind="at_least"}', values: 1x3 stale _ 0x3}
      - {series: 'recalld_objective_breached{job="recalld",instance="a",team="pay",model="m",metric="recall",class="b",kind="at_least"}', values: 1x3 stale _ 0x3}
      - {series: 'recalld_objective_breached{job="recalld",instance="a",team="pay",model="m",metric="accuracy",kind="at_least"}', values: 1x3 stale _ 0x3}
      - {series: 'recalld_incident{job="recalld",instance="a",team="pay",severity="page",model="m",metric="recall",class="a",kind="at_least"}', values: 0.8x3 stale}
      - {series: 'recalld_breach_ratio{job="recalld",instance="a",team="pay",severity="page",model="m",metric="recall",class="a",kind="at_least"}', values: 0.4x5}
      - {series: 'recalld_breach_ratio_before{job="recalld",instance="a",team="pay",severity="page",model="m",metric="recall",class="a",kind="at_least"}', values: 0.9x5}
      - {series: 'recalld_breach_onset_timestamp_seconds{job="recalld",instance="a",team="pay",severity="page",model="m",metric="recall",class="a",kind="at_least"}', values: 60x5}
      - {series: 'recalld_breach_diagnosis{job="recalld",instance="a",team="pay",severity="page",model="m",metric="recall",class="a",kind="at_least",diagnosis="model"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: RecalldObjectiveBreached}
      - eval_time: 2m
        alertname: RecalldRecallDrop
        exp_alerts: &incident
          - exp_labels: {job: recalld, team: pay, model: m, class: a, kind: at_least, severity: page}
            exp_annotations:
              summary: Recall of a has dropped in the model m.
              description: >-
                It was 0.900 and is 0.400, under its at_least objective of 0.800, by more than noise explains.
                The drop began about 1970-01-01 00:01:00 UTC. Diagnosis: model (its outputs have moved, and are worse).
                http://a/#model=m&class=a&breach=recall&kind=at_least
              runbook: docs/runbook.md#recalldrecalldrop
      - {eval_time: 5m, alertname: RecalldRecallDrop, exp_alerts: *incident}
      - {eval_time: 7m, alertname: RecalldRecallDrop}

  - name: a deeper breach, a wide gap, a judge that has moved and a broken file warn
    interval: 1m
    input_series:
      - {series: 'recalld_breach_deeper_ratio{job="recalld",model="m",metric="recall",class="a",kind="at_least"}', values: _x10 0.2x30}
      - {series: 'recalld_segment_gap_exceeded{job="recalld",instance="a:9721",model="m",metric="recall",class="a",segment="sex",value="f"}', values: _x10 -0.2x30}
      - {series: 'recalld_segment_gap_exceeded{job="recalld",model="m",metric="recall",class="a",segment="sex",value="m"}', values: _x10 0.1x30}
      - {series: 'recalld_judge_accuracy_lower{job="recalld",model="m",window="all"}', values: 0.93x40}
      - {series: 'recalld_judge_accuracy_upper{job="recalld",model="m",window="5m"}', values: 0.5x40}
      - {series: 'recalld_judge_samples{job="recalld",model="m",window="5m"}', values: 2x40}
      - {series: 'recalld_judge_accuracy_upper{job="recalld",model="m",window="24h"}', values: 0.92x19 0.85x20}
      - {series: 'recalld_judge_samples{job="recalld",model="m",window="24h"}', values: 100x40}
      - {series: 'recalld_config_file_broken{job="recalld",file="pay.yaml",team="pay"}', values: _x10 1x30}
      - {series: 'recalld_config_last_reload_successful{job="recalld"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: RecalldBreachDeeper}
      - {eval_time: 9m, alertname: RecalldGapTooWide}
      - {eval_time: 9m, alertname: RecalldConfigBroken}
      - {eval_time: 19m, alertname: RecalldJudgeMoved}
      - eval_time: 38m
        alertname: RecalldBreachDeeper
        exp_alerts:
          - exp_labels: {job: recalld, model: m, severity: warning}
            exp_annotations:
              summary: A breach of the model m has got deeper.
              description: Its ratio has fallen further, to 0.200.
              runbook: docs/runbook.md#recalldbreachdeeper
      - eval_time: 38m
        alertname: RecalldGapTooWide
        exp_alerts:
          - exp_labels: {job: recalld, model: m, metric: recall, segment: sex, severity: warning}
            exp_annotations:
              summary: The recall of the model m differs by sex.
              description: The group f is 0.200 from the others, surely more than `gaps.at_most`. http://a:9721/#model=m&window=all&part=gaps
              runbook: docs/runbook.md#recalldgaptoowide
      - eval_time: 38m
        alertname: RecalldJudgeMoved
        exp_alerts:
          - exp_labels: {job: recalld, model: m, severity: warning}
            exp_annotations:
              summary: The judge of the model m has moved.
              description: It now agrees with people on 85% at best, clearly less than it used to.
              runbook: docs/runbook.md#recalldjudgemoved
      - eval_time: 38m
        alertname: RecalldConfigBroken
        exp_alerts:
          - exp_labels: {job: recalld, file: pay.yaml, team: pay, severity: warning}
            exp_annotations:
              summary: recalld cannot use pay.yaml as it stands.
              description: The last good settings stay. The page and the log say what is wrong, and on which line.
              runbook: docs/runbook.md#recalldconfigbroken

  - name: objectives that cannot be judged raise one alert, with the reason and the setting
    interval: 1m
    input_series:
      - {series: 'recalld_objective_unknown{job="recalld",instance="a",model="m",metric="recall",class="a",kind="at_least",reason="horizon_too_short",remedy="join: {horizon: 42d}"}', values: 1x20 stale}
      - {series: 'recalld_objective_unknown{job="recalld",instance="b",model="m",metric="recall",class="b",kind="at_least",reason="horizon_too_short",remedy="join: {horizon: 42d}"}', values: 1x20 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: RecalldCannotJudge}
      - eval_time: 16m
        alertname: RecalldCannotJudge
        exp_alerts:
          - exp_labels: {job: recalld, model: m, reason: horizon_too_short, remedy: "join: {horizon: 42d}", severity: warning}
            exp_annotations:
              summary: An objective of the model m cannot be judged.
              description: "Its ratio is unknown (horizon_too_short), so only a drop that shows on every reading would page. What would help: join: {horizon: 42d}."
              runbook: docs/runbook.md#recalldcannotjudge
      - {eval_time: 23m, alertname: RecalldCannotJudge}

  - name: a post that is lost warns, and so does a receiver that keeps failing
    interval: 1m
    input_series:
      - {series: 'recalld_alert_requests_refused{job="recalld",instance="a",route="/v1/traces",status="413"}', values: _x4 1x15 stale}
      - {series: 'recalld_alert_receiver_failing{job="recalld",receiver="notify[0]"}', values: _x4 1x15}
    alert_rule_test:
      - eval_time: 6m
        alertname: RecalldRequestsRefused
        exp_alerts:
          - exp_labels: {job: recalld, route: /v1/traces, status: "413", severity: warning}
            exp_annotations:
              summary: recalld refuses whole posts to /v1/traces.
              description: They get 413, and none of their records is counted.
              runbook: docs/runbook.md#recalldrequestsrefused
      - {eval_time: 25m, alertname: RecalldRequestsRefused}
      - {eval_time: 2m, alertname: RecalldReceiverFailing}
      - eval_time: 6m
        alertname: RecalldReceiverFailing
        exp_alerts:
          - exp_labels: {job: recalld, receiver: "notify[0]", severity: warning}
            exp_annotations:
              summary: recalld cannot send to notify[0].
              description: Its messages wait. The page and the log say what goes wrong.
              runbook: docs/runbook.md#recalldreceiverfailing

  - name: an objective's own severity never shares a name with another
    interval: 1m
    input_series:
      - {series: 'recalld_incident{job="recalld",model="a",metric="f1",kind="at_least",severity="critical"}', values: 0.8x2 stale}
      - {series: 'recalld_incident{job="recalld",model="b",metric="recall",kind="at_least",severity="warning"}', values: 0.8x2 stale}
      - {series: 'recalld_incident{job="recalld",model="c",metric="recall",kind="at_least",severity="info"}', values: 0.8x2 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: RecalldRecallDrop}
      - {eval_time: 4m, alertname: RecalldCriticalBreach}
      - eval_time: 1m
        alertname: RecalldCriticalBreach
        exp_alerts:
          - exp_labels: {job: recalld, model: a, metric: f1, kind: at_least, severity: critical}
            exp_annotations:
              summary: The f1 has dropped in the model a.
              description: It is under its at_least objective of 0.800, by more than noise explains.
              runbook: docs/runbook.md#recalldcriticalbreach
      - {eval_time: 4m, alertname: RecalldObjectiveBreached}
      - eval_time: 1m
        alertname: RecalldObjectiveBreached
        exp_alerts:
          - exp_labels: {job: recalld, model: b, metric: recall, kind: at_least, severity: warning}
            exp_annotations:
              summary: The recall has dropped in the model b.
              description: It is under its at_least objective of 0.800, by more than noise explains.
              runbook: docs/runbook.md#recalldobjectivebreached
      - {eval_time: 4m, alertname: RecalldMinorBreach}
      - eval_time: 1m
        alertname: RecalldMinorBreach
        exp_alerts:
          - exp_labels: {job: recalld, model: c, metric: recall, kind: at_least, severity: info}
            exp_annotations:
              summary: The recall has dropped in the model c.
              description: It is under its at_least objective of 0.800, by more than noise explains.
              runbook: docs/runbook.md#recalldminorbreach
