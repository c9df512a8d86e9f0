{{- $existing := lookup "v1" "Secret" .Release.Namespace "ledger" }}
apiVersion: v1
kind: Secret
metadata:
  name: ledger
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $existing | quote }}
