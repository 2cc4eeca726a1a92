---
# Source: recalld/templates/prometheus-rule.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: recalld
  labels: {"release":"kube-prometheus-stack"}
spec:
  # Replicas all serve the same global numbers, so these take a max over them, never a sum. Every
  # target label but `instance` and `pod` is kept, so one deployment never hides another. So are a
  # model's `labels`, which are on all of its series.
  # A series that begins with recalld_alert_ is there while the daemon finds that its condition holds.
  # Only RecalldDown needs the job's name to contain "recalld".
  # Each name has one of critical, warning and info: kube-prometheus-stack lets an alert mute the milder
  # ones of its name, whichever team they are for.
  groups:
    - name: recalld-models
      rules:
        - alert: RecalldRecallDrop
          # Of the breaches of one drop, only the first is an incident. The second part is for a scrape
          # that leaves incidents out. The rest keep a missed scrape or a restart from paging again.
          expr: |
            max without (instance, pod, metric) (
              recalld_incident{metric="recall", severity!~"warning|info"}
              or (
                recalld_objective{metric="recall", severity!~"warning|info"} and recalld_objective_breached == 1
                unless on (cluster, namespace, job, model) recalld_incident
              )
              or (
                last_over_time(recalld_incident{metric="recall", severity!~"warning|info"}[5m])
                or (
                  last_over_time(recalld_objective{metric="recall", severity!~"warning|info"}[5m])
                  and last_over_time(recalld_objective_breached[5m]) == 1
                  unless on (cluster, namespace, job, model) last_over_time(recalld_incident[5m])
                )
              ) unless on (cluster, namespace, job, model) (recalld_objective_breached or recalld_pairs_total)
            )
          labels: {severity: '{{ or $labels.severity "critical" }}'}
          annotations:
            summary: Recall of {{ $labels.class }} has dropped in the model {{ $labels.model }}.
            description: &breach >-
              {{ $metric := or $labels.metric "recall" }}{{ $own := printf "metric=%q" $metric }}
              {{- range $name, $text := $labels }}{{ $own = printf "%s,%s=%q" $own $name $text }}{{ end }}
              {{- $family := "recalld_breach" }}{{ if $labels.segment }}{{ $family = "recalld_segment_breach" }}{{ end -}}
              It {{ with printf "max(%s_ratio_before{%s})" $family $own | query }}was {{ . | first | value | printf "%.3f" }} and {{ end -}}
              is {{ with printf "max(%s_ratio{%s})" $family $own | query }}{{ . | first | value | printf "%.3f" }}, {{ end -}}
              under its {{ $labels.kind }} objective of {{ $value | printf "%.3f" }}, by more than noise explains.
              {{- with printf "min(%s_onset_timestamp_seconds{%s})" $family $own | query }}
              The drop began about {{ . | first | value | humanizeTimestamp | reReplaceAll " [+]0000" "" }}.{{ end }}
              {{- with printf "%s_diagnosis{%s}" $family $own | query }}{{ $kind := . | first | label "diagnosis" }}
              Diagnosis: {{ $kind }}
              {{- if eq $kind "threshold" }} (the scores rank as before, but have moved)
              {{- else if eq $kind "model" }} (its outputs have moved, and are worse)
              {{- else if eq $kind "mix" }} (it gets more of a hard kind of case)
              {{- else if eq $kind "input" }} (an input broke)
              {{- else if eq $kind "answers" }} (its outputs are as before, and the answers changed){{ end }}.{{ end }}
              {{- with printf "topk(1, recalld_breach_explained_ratio{%s})" $own | query }}
              {{ . | first | label "segment" }}{{ with . | first | label "value" }} {{ . }}{{ end }} explains most of it.{{ end }}
              {{- $page := "" }}
              {{- with printf "%s_onset_timestamp_seconds{%s}" $family $own | query }}{{ $replica := . | first | label "instance" }}{{ $page = printf "http://%s" $replica }}
              {{- with printf "recalld_page_info{instance=%q}" $replica | query }}{{ $page = . | first | label "url" }}{{ end }}
              {{ $page }}/#model={{ $labels.model | urlquery }}{{ with $labels.class }}&class={{ . | urlquery }}{{ end -}}
              &breach={{ $metric }}&kind={{ $labels.kind }}
              {{- with $labels.segment }}&segment={{ . | urlquery }}&value={{ $labels.value | urlquery }}{{ end }}{{ end }}
            runbook: docs/runbook.md#recalldrecalldrop
  
        - alert: RecalldObjectiveBreached
          expr: |
            max without (instance, pod) (
              recalld_incident{metric!="recall", severity!~"critical|info"} or recalld_incident{severity="warning"}
              or recalld_segment_incident{severity!~"critical|info"}
              or (
                (
                  (recalld_objective{metric!="recall", severity!~"critical|info"} or recalld_objective{severity="warning"})
                  and recalld_objective_breached == 1
                )
                or (recalld_segment_objective{severity!~"critical|info"} and recalld_segment_objective_breached == 1)
              ) unless on (cluster, namespace, job, model) (recalld_incident or recalld_segment_incident)
            )
          labels: {severity: '{{ or $labels.severity "warning" }}'}
          annotations:
            summary: &dropped >-
              The {{ $labels.metric }}{{ with $labels.class }} of {{ . }}{{ end }}{{ with $labels.segment }}
              where {{ . }} is {{ $labels.value }}{{ end }} has dropped in the model {{ $labels.model }}.
            description: *breach
            runbook: docs/runbook.md#recalldobjectivebreached
  
        - alert: RecalldCriticalBreach
          expr: |
            max without (instance, pod) (
              recalld_incident{metric!="recall", severity="critical"}
              or recalld_segment_incident{severity="critical"}
              or (
                (
                  (recalld_objective{metric!="recall", severity="critical"})
                  and recalld_objective_breached == 1
                )
                or (recalld_segment_objective{severity="critical"} and recalld_segment_objective_breached == 1)
              ) unless on (cluster, namespace, job, model) (recalld_incident or recalld_segment_incident)
            )
          annotations:
            summary: *dropped
            description: *breach
            runbook: docs/runbook.md#recalldcriticalbreach
  
        - alert: RecalldMinorBreach
          expr: |
            max without (instance, pod) (
              recalld_incident{severity="info"}
              or recalld_segment_incident{severity="info"}
              or (
                (
                  (recalld_objective{severity="info"})
                  and recalld_objective_breached == 1
                )
                or (recalld_segment_objective{severity="info"} and recalld_segment_objective_breached == 1)
              ) unless on (cluster, namespace, job, model) (recalld_incident or recalld_segment_incident)
            )
          annotations:
            summary: *dropped
            description: *breach
            runbook: docs/runbook.md#recalldminorbreach
  
        - alert: RecalldCannotJudge
          expr: |
            max without (instance, pod, metric, class, kind, segment, value) (
              recalld_objective_unknown or recalld_segment_objective_unknown
            )
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: An objective of the model {{ $labels.model }} cannot be judged.
            description: >-
              Its ratio is unknown ({{ $labels.reason }}), so only a drop that shows on every reading would page.
              {{- with $labels.remedy }} What would help: {{ . }}.{{ end }}
            runbook: docs/runbook.md#recalldcannotjudge
  
        - alert: RecalldBreachDeeper
          expr: min without (instance, pod, metric, class, kind) (recalld_breach_deeper_ratio)
          labels: {severity: warning}
          annotations:
            summary: A breach of the model {{ $labels.model }} has got deeper.
            description: Its ratio has fallen further, to {{ $value | printf "%.3f" }}.
            runbook: docs/runbook.md#recalldbreachdeeper
  
        - alert: RecalldGapTooWide
          expr: max without (instance, pod, value, class) (abs(recalld_segment_gap_exceeded))
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.metric }} of the model {{ $labels.model }} differs by {{ $labels.segment }}.
            description: >-
              {{ $own := printf "model=%q" $labels.model }}
              {{- range $name, $text := $labels }}{{ $own = printf "%s,%s=%q" $own $name $text }}{{ end }}
              {{- $group := "" }}{{ $page := "" }}
              {{- with printf "topk(1, abs(recalld_segment_gap_exceeded{%s}))" $own | query }}{{ $group = . | first | label "value" }}
              {{- with . | first | label "instance" }}{{ $page = printf "http://%s" . }}
              {{- with printf "recalld_page_info{instance=%q}" . | query }}{{ $page = . | first | label "url" }}{{ end }}{{ end }}{{ end -}}
              The group {{ $group }} is {{ $value | printf "%.3f" }} from the others, surely more than `gaps.at_most`.
              {{ $page }}/#model={{ $labels.model | urlquery }}&window=all&part=gaps
            runbook: docs/runbook.md#recalldgaptoowide
  
        - alert: RecalldJudgeMoved
          expr: |
            min without (instance, pod, window) (
              recalld_judge_accuracy_upper{window!="all"} and recalld_judge_samples >= 50
            )
            < max without (instance, pod, window) (recalld_judge_accuracy_lower{window="all"}) - 0.03
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The judge of the model {{ $labels.model }} has moved.
            description: It now agrees with people on {{ $value | humanizePercentage }} at best, clearly less than it used to.
            runbook: docs/runbook.md#recalldjudgemoved
  
        - alert: RecalldUnderTarget
          # A ratio a hair under its target never breaches. Windows of 12 hours and more show it.
          expr: |
            min without (instance, pod, window) (
              label_replace(recalld_recall_upper{window=~"(1[2-9]|[2-9][0-9]|[0-9]{3,})h.*|[0-9.]+[dw].*"}, "metric", "recall", "", "")
              or label_replace(recalld_precision_upper{window=~"(1[2-9]|[2-9][0-9]|[0-9]{3,})h.*|[0-9.]+[dw].*"}, "metric", "precision", "", "")
              or label_replace(recalld_f1_upper{window=~"(1[2-9]|[2-9][0-9]|[0-9]{3,})h.*|[0-9.]+[dw].*"}, "metric", "f1", "", "")
              or label_replace(recalld_accuracy_upper{window=~"(1[2-9]|[2-9][0-9]|[0-9]{3,})h.*|[0-9.]+[dw].*"}, "metric", "accuracy", "", "")
              or label_replace(recalld_macro_f1_upper{window=~"(1[2-9]|[2-9][0-9]|[0-9]{3,})h.*|[0-9.]+[dw].*"}, "metric", "macro_f1", "", "")
            )
            < max without (instance, pod, kind) (recalld_objective)
            unless max without (instance, pod, kind) (recalld_objective_breached) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.metric }}{{ with $labels.class }} of {{ . }}{{ end }} is under its target in the model {{ $labels.model }}.
            description: Over a long window it is at best {{ $value | printf "%.3f" }}.
            runbook: docs/runbook.md#recalldundertarget
  
        - alert: RecalldChallengerWorse
          # Among hundreds of classes, some would be called worse by chance.
          expr: |
            max without (instance, pod, window) (
              recalld_difference_upper{window="all"} < 0 or recalld_segment_difference_upper{window="all"} < 0
            )
            unless ignoring (class) max without (instance, pod, window) (
              count without (class) (recalld_difference_upper or recalld_segment_difference_upper)
            ) > 20
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.model }}{{ with $labels.value }} {{ . }}{{ end }} is worse than its baseline {{ $labels.baseline }}.'
            description: Its {{ $labels.metric }}{{ with $labels.class }} of {{ . }}{{ end }} differs by {{ $value | printf "%.3f" }} at best.
            runbook: docs/runbook.md#recalldchallengerworse
  
        - alert: RecalldEstimatedRecallLow
          # Against the positive class's objective or, with none, 0.1 under its long-run estimate.
          expr: |
            min without (instance, pod, window) (
              recalld_estimated_recall{window!="all"} and recalld_estimated_samples >= 1000
            )
            < (
              max without (instance, pod, metric, class, kind) (
                recalld_objective{metric="recall"}
                and ignoring (instance, pod, metric, kind, positive)
                label_replace(recalld_model_info, "class", "$1", "positive", "(.*)")
              )
              or max without (instance, pod, window) (recalld_estimated_recall{window="all"} - 0.1)
            )
          for: 15m
          labels: {severity: info}
          annotations:
            summary: Recall is estimated to be low in the model {{ $labels.model }}.
            description: Its scores suggest {{ $value | printf "%.3f" }}. This is an estimate; the answers are not in yet.
            runbook: docs/runbook.md#recalldestimatedrecalllow
  
        - alert: RecalldDrift
          expr: max without (instance, pod) (recalld_alert_drift)
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: The predictions of the model {{ $labels.model }} have drifted.
            description: They are {{ $value | printf "%.2f" }} from its own past, on a scale from 0 to 1.
            runbook: docs/runbook.md#recallddrift
  
        - alert: RecalldFeatureChanged
          expr: max without (instance, pod) (recalld_alert_feature_changed)
          labels: {severity: warning}
          annotations:
            summary: The input {{ $labels.feature }} of the model {{ $labels.model }} has changed.
            description: >-
              It {{ if eq $labels.change "missing" }}is missing far more often
              {{- else if eq $labels.change "scale" }}has jumped in scale, as when a unit changes
              {{- else if eq $labels.change "new" }}has a new value in many records
              {{- else }}has another distribution{{ end }}. The page's Features tab says more.
            runbook: docs/runbook.md#recalldfeaturechanged
  
    - name: recalld-rhythm
      rules:
        - alert: RecalldEventsStopped
          expr: max without (instance, pod) (recalld_alert_events_stopped)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Predictions of the model {{ $labels.model }} have stopped.
            description: The last one is {{ $value | humanizeDuration }} old.
            runbook: docs/runbook.md#recalldeventsstopped
  
        - alert: RecalldReviewsUnanswered
          # Three days, so that a weekend is no cause.
          expr: |
            max without (instance, pod) (recalld_reviews_open) >= 10
            and max without (instance, pod) (recalld_reviews_open offset 3d) > 0
            and max without (instance, pod) (recalld_answered_total)
              == max without (instance, pod) (recalld_answered_total offset 3d)
          labels: {severity: warning}
          annotations:
            summary: Nobody reviews the picks of the model {{ $labels.model }}.
            description: "{{ $value }} are open, and none was answered in three days."
            runbook: docs/runbook.md#recalldreviewsunanswered
  
        - alert: RecalldAnswersStopped
          expr: max without (instance, pod) (recalld_alert_answers_stopped)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Answers for the model {{ $labels.model }} have stopped.
            description: It goes on predicting, and no answer has matched for {{ $value | humanizeDuration }}.
            runbook: docs/runbook.md#recalldanswersstopped
  
    - name: recalld-data
      rules:
        - alert: RecalldRefusalsHigh
          expr: max without (instance, pod) (recalld_alert_refusals_high)
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: recalld refuses many records.
            description: It refuses {{ $value | humanizePercentage }} of them, so the scores may be biased.
            runbook: docs/runbook.md#recalldrefusalshigh
  
        - alert: RecalldRequestsRefused
          expr: sum without (instance, pod) (recalld_alert_requests_refused)
          labels: {severity: warning}
          annotations:
            summary: recalld refuses whole posts to {{ $labels.route }}.
            description: They get {{ $labels.status }}, and none of their records is counted.
            runbook: docs/runbook.md#recalldrequestsrefused
  
        - alert: RecalldLimitReached
          expr: max without (instance, pod) (recalld_alert_limit_reached)
          labels: {severity: warning}
          annotations:
            summary: recalld has reached {{ if eq $labels.limit "max_series" }}metrics{{ else }}limits{{ end }}.{{ $labels.limit }}.
            description: It holds {{ $value }}, and takes no more.
            runbook: docs/runbook.md#recalldlimitreached
  
        - alert: RecalldRecordsLost
          expr: max without (instance, pod) (recalld_alert_records_lost)
          labels: {severity: warning}
          annotations:
            summary: Records of {{ or $labels.topic $labels.source "a file or table" }} may have been lost unread.
            description: >-
              {{ $value }} {{ if $labels.topic }}offsets were deleted before they were read
              {{- else if $labels.source }}partitions were replaced or cut short
              {{- else }}times, lines were rotated out of reach or rows came too late{{ end }}.
            runbook: docs/runbook.md#recalldrecordslost
  
    - name: recalld-daemon
      rules:
        - alert: RecalldLagGrowing
          expr: sum without (instance, pod) (recalld_alert_lag_growing)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: recalld is falling behind on the topic {{ $labels.topic }}.
            description: It is {{ $value | humanize }} records behind.
            runbook: docs/runbook.md#recalldlaggrowing
  
        - alert: RecalldConfigBroken
          expr: |
            max without (instance, pod) (recalld_config_file_broken or recalld_config_last_reload_successful == 0)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: recalld cannot use {{ or $labels.file "its config" }} as it stands.
            description: The last good settings stay. The page and the log say what is wrong, and on which line.
            runbook: docs/runbook.md#recalldconfigbroken
  
        - alert: RecalldNotReady
          expr: count without (instance, pod) (recalld_problem == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: recalld has a problem with {{ $labels.part }}.
            description: Replicas affected, {{ $value }}. /readyz says what is wrong.
            runbook: docs/runbook.md#recalldnotready
  
        - alert: RecalldReceiverFailing
          expr: max without (instance, pod) (recalld_alert_receiver_failing)
          labels: {severity: warning}
          annotations:
            summary: recalld cannot send to {{ $labels.receiver }}.
            description: Its messages wait. The page and the log say what goes wrong.
            runbook: docs/runbook.md#recalldreceiverfailing
  
        - alert: RecalldDown
          # Every replica fails its scrape; or a deployment's targets are gone; or there never were any.
          expr: |
            max without (instance, pod) (up{job=~".*recalld.*"}) == 0
            or (
              max without (instance, pod) (last_over_time(up{job=~".*recalld.*"}[6h]))
              unless max without (instance, pod) (up{job=~".*recalld.*"})
            )
            or (absent_over_time(up{job=~".*recalld.*"}[6h]) and absent(recalld_build_info))
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: recalld is down.
            description: No replica has answered a scrape for three minutes, so a recall drop would page nobody.
            runbook: docs/runbook.md#recallddown
