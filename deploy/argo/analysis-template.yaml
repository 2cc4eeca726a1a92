# Passes once the new model is no worse than its baseline by more than the margin, and fails once
# it is worse. Until then it measures for up to a day, and then ends as inconclusive, which pauses
# the rollout. Needs Argo Rollouts 1.8 or later.
#
# Use it as a step, never as a background analysis: Argo counts a background run that is cut off
# as a success, whatever it has measured.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: recalld-no-worse
spec:
  args:
    - name: model
    - name: class  # empty for accuracy and macro_f1
    - {name: value, value: ""}  # the new version, where the baseline is a segment's value
    - {name: metric, value: recall}
    - {name: margin, value: "0.01"}
    - {name: namespace, value: ".*"}  # a pattern for recalld's, if several see this model
    - {name: prometheus, value: "http://prometheus-operated.monitoring:9090"}
  metrics:
    - name: no-worse
      interval: 5m
      count: 288
      consecutiveSuccessLimit: 1
      failureLimit: 0
      inconclusiveLimit: 288
      successCondition: result[0] == 1
      failureCondition: result[0] == -1
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          # 1 is no worse, -1 is worse, and 0 is undecided.
          query: |
            (
              min({__name__=~"recalld_(segment_)?difference_lower", namespace=~"{{args.namespace}}", model="{{args.model}}", value="{{args.value}}", metric="{{args.metric}}", class="{{args.class}}", window="all"})
              >= bool -{{args.margin}}
            ) - (
              max({__name__=~"recalld_(segment_)?difference_upper", namespace=~"{{args.namespace}}", model="{{args.model}}", value="{{args.value}}", metric="{{args.metric}}", class="{{args.class}}", window="all"})
              < bool -{{args.margin}}
            )
            or vector(0)
