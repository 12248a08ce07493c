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
    {% set kept = hooks | rejectattr('sql', 'in', readiness_step('skipped_hooks') or []) | list %}
    {% set are_pre_hooks = kept and hooks is sameas pre_hooks %}
    {% if are_pre_hooks %}
        {% do readiness_run_step('before_hooks', inside_transaction) %}
    {% endif %}
    {% if kept and not inside_transaction %}
        {# dbt commits before such hooks. #}
        {% do readiness_refuse_writes(false) %}
    {% endif %}
    {% if readiness_own_run_hooks is defined %}
        {{ readiness_own_run_hooks(kept, inside_transaction) }}
    {% else %}
        {{ dbt.run_hooks(kept, inside_transaction) }}
    {% endif %}
    {% if are_pre_hooks %}
        {% do readiness_run_step('after_hooks', inside_transaction) %}
    {% endif %}
    {% if inside_transaction %}
        {% do readiness_refuse_writes(true) %}
    {% endif %}
{% endmacro %}


{# An incremental model calls this once its query has run, and before it merges the result into its table. #}
{% macro process_schema_changes(on_schema_change, source_relation, target_relation) %}
    {% do readiness_run_step('before_merge', true) %}
    {% if readiness_own_process_schema_changes is defined %}
        {% do return(readiness_own_process_schema_changes(on_schema_change, source_relation, target_relation)) %}
    {% endif %}
    {% do return(dbt.process_schema_changes(on_schema_change, source_relation, target_relation)) %}
{% endmacro %}


{# With no earlier rows, the query is that of a first run: a filter on max() of no rows would select nothing. #}
{% macro is_incremental() %}
    {% if readiness_step('has_no_past') %}
        {% do return(false) %}
    {% elif readiness_own_is_incremental is defined %}
        {% do return(readiness_own_is_incremental()) %}
    {% endif %}
    {% do return(dbt.is_incremental()) %}
{% endmacro %}


{# Parsing must not read the variable, or dbt would parse again when it changes. #}
{% macro readiness_step(name) %}
    {% do return(execute and fromjson(env_var('READINESS_STEPS', '{}')).get(name)) %}
{% endmacro %}


{% macro readiness_run_step(name, auto_begin) %}
    {% if readiness_step(name) %}
        {% call statement('readiness_' ~ name, auto_begin=auto_begin) %}
            {{ readiness_step(name) }}
        {% endcall %}
    {% endif %}
{% endmacro %}


{% macro readiness_refuse_writes(auto_begin) %}
    {% call statement('readiness_refuse_writes', auto_begin=auto_begin) %}
        {{ readiness_settings().guard }}
    {% endcall %}
{% endmacro %}
