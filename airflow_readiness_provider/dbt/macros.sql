{# Sends one model, and the failures that tests store, to the scratch schema. All else keeps its name. #}
{% macro generate_schema_name(custom_schema_name=none, node=none) -%}
    {%- set settings = readiness_settings() -%}
    {%- if readiness_own_generate_schema_name is defined -%}
        {%- set usual = readiness_own_generate_schema_name(custom_schema_name, node) -%}
    {%- else -%}
        {%- set usual = dbt.generate_schema_name(custom_schema_name, node) -%}
    {%- endif -%}
    {%- set kind = node.resource_type if node else none -%}
    {%- if kind == 'model' and node.path.split('/')[-1] == settings.file -%}
        {%- set fact = {'package': node.package_name, 'schema': usual | trim, 'role': target.role or target.user} -%}
        {%- do print(settings.fact ~ tojson(fact)) -%}
        {%- do return(settings.schema) -%}
    {%- elif kind == 'test' -%}
        {%- do return(settings.schema) -%}
    {%- endif -%}
    {%- do return(usual) -%}
{%- endmacro %}


{# A materialization calls this before it builds, and again before it commits. #}
{% macro run_hooks(hooks, inside_transaction=True) %}
    {% set kept = hooks | rejectattr('sql', 'in', fromjson(env_var('READINESS_SKIPPED_HOOKS', '[]'))) | list %}
    {% if kept and not inside_transaction %}
        {# dbt commits before such hooks. #}
        {% do readiness_refuse_writes(false) %}
    {% endif %}
    {% if readiness_own_run_hooks is defined %}
        {{ readiness_own_run_hooks(kept, inside_transaction) }}
    {% else %}
        {{ dbt.run_hooks(kept, inside_transaction) }}
    {% endif %}
    {% if inside_transaction %}
        {% do readiness_refuse_writes(true) %}
    {% endif %}
{% endmacro %}


{% macro readiness_refuse_writes(auto_begin) %}
    {% call statement('readiness_refuse_writes', auto_begin=auto_begin) %}
        {{ readiness_settings().guard }}
    {% endcall %}
{% endmacro %}
