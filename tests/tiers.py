"""Which tests are `quick` and which are `slow`, by the starts of their names below `tests/`.

The README's command leaves out the slow ones, and `.ci/run` runs them. A test can also carry the
marker itself.
"""

# `pytest -m quick` takes under two minutes. With ripgrep on PATH, it needs no network.
QUICK = (
    "agent/test_install.py", "backend/test_spelling.py", "grep/test_routes.py::test_command_line[",
    "history/test_history_databases.py", "history/test_history_decisions.py",
    "history/test_history_logs.py", "pattern/test_folding.py", "pattern/test_plan.py",
    "semantic/test_chunk_store.py", "semantic/test_chunking.py", "semantic/test_ranking.py",
    "semantic/test_selection.py", "test_api.py", "test_one_of_each.py::test_an_anchored",
    "test_one_of_each.py::test_the_tools", "test_settings.py", "vectors/",
)  # fmt: skip

SLOW_FIXTURES = {"llama_model", "real_reranker", "cluster"}  # llama.cpp and Dask


def _named(tests_by_file):
    return tuple(
        f"{file}.py::test_{name}" for file, names in tests_by_file.items() for name in names.split()
    )


# Files in which nearly every test is long.
SLOW = (
    "grep/test_macos.py", "grep/test_stateful_worktrees.py", "models/test_large_download.py",
    "navigation/test_navigation_benchmarks.py", "test_benchmarks.py",
    "test_launcher_fuzz.py",
)  # fmt: skip
# Long fuzzing, sweeps, and tests that wait out a time limit or need several servers.
SLOW += _named({
    "agent/test_mcp_roots": "a_declared_repository_is_indexed_before",
    "backend/test_pipeline": "a_slow_search huge_output",
    "backend/test_supervision": "a_frozen_server indexing_events a_tree_that_the_user_serves",
    "grep/test_direct": "one_file_is_printed long_context a_closed_pipe very_long",
    "grep/test_faults": "a_kill_at_each_step damage_while_no_server a_server_that_cannot_write",
    "grep/test_freshness": "branch_switches a_growing_log",
    "grep/test_index": "small_and_mostly_dead",
    "grep/test_pruning": "long_repeats a_search_does_not_wait",
    "grep/test_regexes": "random_regexes",
    # The first compiles the kernels again.
    "grep/test_routes": "a_segment_of_empty_files candidates_always more_candidates",
    "grep/test_sandboxed": (
        "random_changes flags_and_awkward past_the_limit_on past_the_limit_an the_usual_globs "
        "short_and_common a_change_to_the_rules an_edit_in_the_same a_server_that_does_not"
    ),
    "grep/test_selection": "random_selections",
    "grep/test_several_trees": "every_step",
    "grep/test_unreported_writes": "past_the_limit an_idle_server a_writer_that_a_reader",
    "history/test_history_drift": "a_kill_at_each_step",
    "history/test_history_keeping": (
        "a_log_may_be_cut kills_lose a_killed_forget a_search_gives_up indexers_at_once"
    ),
    "history/test_history_migration": "a_kill_at_each_step random_damage",
    "history/test_history_safety": "a_search_waits a_prompt_with_a_huge markdown_holds",
    "models/test_model_process": "frozen_process all_callers_together kill_mid_batch",
    "navigation/test_navigation_command": "every_client_gets",
    "semantic/test_ask_command": "globs_and_types_choose",
    "semantic/test_askers": "four_askers what_another_asker_stored a_slow_reranker",
    "semantic/test_budget": "status_shows_the_time_left",
    "semantic/test_several_trees": "many_trees hayfork_serve_neither the_server_answers_for",
    "semantic/test_tree_vectors": "a_server_switches",
    "semantic/test_worktrees": "random_damage",
    "server/test_lifecycle": "searches_during_a_build a_search_starts_a_server_only",
    "server/test_protocol": "stalled_clients many_clients",
    "server/test_served_questions": "every_answer_reflects the_server_prints the_next_question",
    "server/test_trees": (
        "trees_that_are_searched_in_turn another_views_frozen a_tree_that_the_server_twice "
        "an_idle_tree"
    ),
    "test_background": "a_compile_is_announced stop_all_ends_a_frozen",
    "test_compiler": "code_is_compiled",
    "test_doctor": "servers_are_listed_and_a_frozen",
    "test_mishaps": "a_closed_standard_stream a_read_only_home an_empty_tree",
    "test_programs": "racing_commands the_installer_is_fetched silent_channel",
    "test_sandboxes": "ask_runs_the_model_itself",
})  # fmt: skip

# The variants of these take seconds together, so all but the first are slow.
SLOW_VARIANTS = _named({
    "agent/test_claude_grep": (
        "answers_are with_no_server the_shell_asks a_function_that_was_not grep_works a_frozen"
    ),
    "backend/test_supervision": "a_warm_start_ends",
    "grep/test_direct": "random_searches each_files_lines a_piece_that_prints",
    "grep/test_editors": "a_bad_link",
    "grep/test_faults": "damage_under",
    "grep/test_freshness": (
        "ignore_files a_search_that_enters a_hard_link_that_is_gone a_new_file_whose "
        "changes_made_while overflow exhausted"
    ),
    "grep/test_pruning": "files_by_time",
    "grep/test_ripgrep_versions": "a_shim_that_hands_back a_wrappers_own",
    "grep/test_routes": "a_closed_pipe_ends a_long_text",
    "grep/test_selection": "a_global_rule",
    "grep/test_several_trees": "a_search_of_a_plain_folder",
    "grep/test_stateful": "every_step",
    "grep/test_unreported_writes": (
        "writes_through_a_map a_file_that_is_mapped an_ignore_file new_hard_links_where"
    ),
    "grep/test_worktrees": "damage_to_a_shared a_search_gives an_index_of_an_earlier",
    "history/test_history_keeping": "random_fates",
    "history/test_history_migration": "a_disk_with_so_many",
    "history/test_history_output": "no_command_prints",
    "history/test_history_resume": "the_agents_own_command",
    "history/test_history_search": "exact_search_finds",
    "models/test_endpoint": "one_refused_text",
    "navigation/test_languages": "however_a_file_is_saved",
    "semantic/test_ask_command": "a_long_question",
    "semantic/test_budget": "the_user_can_ask status_tells",
    "semantic/test_ranking": "any_text_is_a_safe_query",
    "semantic/test_several_trees": "trees_in_any_order",
    "semantic/test_tree_vectors": "a_kill_during_publication",
    "semantic/test_worktrees": "damage_that_sqlite",
    "server/test_lifecycle": "a_signal_stops an_older_server",
    "server/test_protocol": "a_server_killed",
    "server/test_served_questions": "a_question_keeps",
    "server/test_trees": "past_the_limit a_backend_is_told",
    "server/test_views": "each_side a_chroot a_program_that_is_confined",
    "test_docs": "examples_print",
    "test_launcher": "a_large_repository",
    "test_one_of_each": "a_shell_search_sizes_up a_server_for_ask",
    "test_sandboxes": "ask_in_new_trees commands_say",
})  # fmt: skip
