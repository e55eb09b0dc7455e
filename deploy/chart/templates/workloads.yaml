{{ include "usher.workload" (dict "root" . "name" (include "usher.name" .) "component" "gateway" "size" .Values) }}
